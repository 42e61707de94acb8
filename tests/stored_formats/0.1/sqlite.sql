BEGIN TRANSACTION;
CREATE TABLE context_conversations (
	tenant TEXT NOT NULL, 
	user_id TEXT NOT NULL, 
	conversation TEXT NOT NULL, 
	record TEXT NOT NULL, 
	updated_at DATETIME NOT NULL, 
	PRIMARY KEY (tenant, user_id, conversation)
);
INSERT INTO "context_conversations" VALUES('shop','ana','id:folded','{"epoch":"e3cdcf9b9aebbc81","cleared":null,"summaries":[{"covers":16,"digest":"+Zdx23zRkdcsIKbzgbsOcQ==","upto":16,"hidden":0,"text":"The user asked about cats, part 1.","at":"2027-01-04T16:17:27.211853Z","budget":1750,"instructions":"","manual":false,"ready":false,"costs":[]}],"layouts":[{"cut":16,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"","length":19,"seen":17,"digest":"XEsOv0tLwPCaACJXK0hWLA==","summary_at":"2027-01-04T16:17:27.211853Z","budget":1750}],"claims":[]}','2027-01-04 16:17:27.215040');
INSERT INTO "context_conversations" VALUES('shop','ana','content:f21f1d13f0de0fc0cde586ccdff64e3a','{"epoch":"47f8faed7643bdf5","cleared":null,"summaries":[{"covers":12,"digest":"MuWNvgeVgnMg0a1rIuHH6g==","upto":11,"hidden":0,"text":"The user asked about cats, part 2.","at":"2027-01-04T16:17:27.226703Z","budget":1750,"instructions":"","manual":false,"ready":false,"costs":[]}],"layouts":[{"cut":12,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"","length":15,"seen":13,"digest":"R3A1RSF6grKcOgFzQuD1dQ==","summary_at":"2027-01-04T16:17:27.226703Z","budget":1750}],"claims":[]}','2027-01-04 16:17:27.229259');
INSERT INTO "context_conversations" VALUES('shop','ana','id:dropped','{"epoch":"68769d59ff3a0aca","cleared":null,"summaries":[],"layouts":[{"cut":11,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"","length":15,"seen":13,"digest":"lzHa2XaTkr7qwyy7NMVhxQ==","summary_at":null,"budget":1750}],"claims":[]}','2027-01-04 16:17:27.234131');
INSERT INTO "context_conversations" VALUES('shop','ana','id:shortened','{"epoch":"c435fed5331656cc","cleared":null,"summaries":[],"layouts":[{"cut":0,"pinned":null,"caps":{"2":480},"details":[],"tight":false,"refused_by":"","length":5,"seen":3,"digest":"qpkaAoNXlQoThAqlTyn2DQ==","summary_at":null,"budget":1750}],"claims":[]}','2027-01-04 16:17:27.238815');
INSERT INTO "context_conversations" VALUES('shop','ana','id:compacted','{"epoch":"5009ffffffdfa7cb","cleared":null,"summaries":[{"covers":4,"digest":"tLs0EzjyMIRdEut15nHkbg==","upto":3,"hidden":0,"text":"The user asked about cats, part 3.","at":"2027-01-04T16:17:27.246087Z","budget":1750,"instructions":"Keep the colours.","manual":true,"ready":false,"costs":[]}],"layouts":[],"claims":[]}','2027-01-04 16:17:27.246239');
INSERT INTO "context_conversations" VALUES('shop','ana','id:cleared','{"epoch":"4036d0e953cfcf83","cleared":{"covers":2,"upto":2,"at":"2027-01-04T16:17:27.248302Z","marks":"XLVRE7ukM/o=","branch":null},"summaries":[],"layouts":[],"claims":[]}','2027-01-04 16:17:27.248418');
INSERT INTO "context_conversations" VALUES('shop','ana','content:de0dbd0eb0749ca6c61d22cac8132e4b','{"epoch":"a069b45cd0b8c768","cleared":null,"summaries":[],"layouts":[{"cut":12,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"learned","length":15,"seen":13,"digest":"lzHa2XaTkr7qwyy7NMVhxQ==","summary_at":null,"budget":1313},{"cut":13,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"reported","length":15,"seen":13,"digest":"lzHa2XaTkr7qwyy7NMVhxQ==","summary_at":null,"budget":1050}],"claims":[]}','2027-01-04 16:17:27.344028');
CREATE TABLE context_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT context_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "context_version" VALUES('0001');
CREATE TABLE distill_facts (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	owner INTEGER NOT NULL, 
	name_key BLOB NOT NULL, 
	fact_key BLOB NOT NULL, 
	proposal INTEGER NOT NULL, 
	FOREIGN KEY(owner) REFERENCES distill_owners (seq) ON DELETE CASCADE
);
INSERT INTO "distill_facts" VALUES(1,'3dee4e9df7b24c04b7ac091c4d850f32',1,X'BA7F77189514B4C424FC8F47EFB8B178',X'0568382EF0BCD1E54644B41F6D6D02E7',1);
INSERT INTO "distill_facts" VALUES(2,'39c4c41bebfe43dcb5f13ab46f74debb',1,X'310A181CD337691F687FDBD1EFC4AF44',X'CD95F74C36CE6C42899D291695DCD488',5);
INSERT INTO "distill_facts" VALUES(3,'782b1b23a58144659bcf1fba0385f2ce',1,X'6746E3A11BA9DAD4D09A3EB354B63C3D',X'C69FFB1F5AE783F97253C936619F9F51',6);
INSERT INTO "distill_facts" VALUES(4,'cf5beb0d46c3453dae0408a2c8e233f0',1,X'6746E3A11BA9DAD4D09A3EB354B63C3D',X'39351048D3B9289D298CBBA65D88B315',7);
INSERT INTO "distill_facts" VALUES(5,'c839e344222e469fa95ac3e0cb2fbc95',9,X'BA7F77189514B4C424FC8F47EFB8B178',X'61A3AFD3102CF6E354B2654F4AD48BA6',10);
CREATE TABLE distill_marks (
	owner INTEGER NOT NULL, 
	conversation_id TEXT NOT NULL, 
	mark BLOB NOT NULL, 
	capped_at INTEGER, 
	PRIMARY KEY (owner, conversation_id, mark), 
	FOREIGN KEY(owner) REFERENCES distill_owners (seq) ON DELETE CASCADE
);
INSERT INTO "distill_marks" VALUES(1,'said',X'BE8D4D2BD020E71E78AADB337746938A',NULL);
INSERT INTO "distill_marks" VALUES(1,'said',X'6A6DC5677DC35730B1E7369E246F0553',NULL);
INSERT INTO "distill_marks" VALUES(1,'said',X'249DE5E39E3825AD0770FB2BF57EAB5C',NULL);
INSERT INTO "distill_marks" VALUES(1,'said',X'550ACFB774D2C2F5289D4B3715CC845E',NULL);
INSERT INTO "distill_marks" VALUES(1,'size M',X'B6E312E8D6DF7A98952B7765854757CF',NULL);
INSERT INTO "distill_marks" VALUES(1,'size M',X'ABE52E8F931B71FB71A5F18DDFC3DE99',NULL);
INSERT INTO "distill_marks" VALUES(1,'size S',X'9EC5E2AD613A4F3FD68E28F9577B2A19',NULL);
INSERT INTO "distill_marks" VALUES(1,'size S',X'9E4CF4D25A5B0B9259133C4BC028133A',NULL);
INSERT INTO "distill_marks" VALUES(1,'size L',X'4CB2B173317F850508BD438771F847FD',NULL);
INSERT INTO "distill_marks" VALUES(1,'size L',X'038874212DB62573E2D7A3EF1CE904A1',NULL);
INSERT INTO "distill_marks" VALUES(1,'allergy nuts',X'6DC67D0678E498EFE36DD3AA4EB3699C',NULL);
INSERT INTO "distill_marks" VALUES(1,'allergy nuts',X'94D96229E56694875E1EFC94158B2C63',NULL);
INSERT INTO "distill_marks" VALUES(1,'allergy milk',X'292E9DF10E6605F502DD2C93446C2AEF',NULL);
INSERT INTO "distill_marks" VALUES(1,'allergy milk',X'77C7FF959F3F833EFA8FCF33BE538A7F',NULL);
INSERT INTO "distill_marks" VALUES(1,'diet vegan',X'17A140B3B8C6389B7291FF8F86547179',NULL);
INSERT INTO "distill_marks" VALUES(1,'diet vegan',X'C1616BD6BC9666FFA6EA1A6213C7A6C4',NULL);
INSERT INTO "distill_marks" VALUES(1,'mood tired',X'EEAF931D94F9C4D959A90B375974A32E',NULL);
INSERT INTO "distill_marks" VALUES(1,'mood tired',X'F675F0D56EE867E33855D424A5906466',NULL);
INSERT INTO "distill_marks" VALUES(9,'city Porto',X'1D34794D8F41627125B9F33165992F64',NULL);
INSERT INTO "distill_marks" VALUES(9,'city Porto',X'8D4641D24F328C6BAD741155E413E573',NULL);
CREATE TABLE distill_owners (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	tenant TEXT NOT NULL, 
	user_id TEXT NOT NULL
);
INSERT INTO "distill_owners" VALUES(1,'shop','ana');
INSERT INTO "distill_owners" VALUES(9,'other','ana');
CREATE TABLE distill_proposals (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	owner INTEGER NOT NULL, 
	tenant TEXT NOT NULL, 
	conversation_id TEXT NOT NULL, 
	batch BLOB NOT NULL, 
	name_key BLOB NOT NULL, 
	fact_key BLOB, 
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	confidence DOUBLE, 
	turns TEXT NOT NULL, 
	evidence TEXT NOT NULL, 
	grounded BOOLEAN NOT NULL, 
	model TEXT NOT NULL, 
	status INTEGER NOT NULL, 
	replaces INTEGER, 
	created_at BIGINT NOT NULL, 
	waiting_since BIGINT, 
	decided_at BIGINT, 
	reviewer TEXT, 
	note TEXT, 
	edited_value TEXT, 
	fact INTEGER, 
	FOREIGN KEY(owner) REFERENCES distill_owners (seq) ON DELETE CASCADE
);
INSERT INTO "distill_proposals" VALUES(1,'fe517d4b179047de815d0cde79dcf117',1,'shop','said',X'3835B62F2A9DD6A70F45A16C9324DB55',X'BA7F77189514B4C424FC8F47EFB8B178',X'0568382EF0BCD1E54644B41F6D6D02E7','city','Zürich',NULL,'[0]','[{"index":0,"role":3,"quote":"I live in Zürich."}]',1,'utility_model',2,NULL,1799079447360141,NULL,1799079447369748,'reviewer-1','',NULL,1);
INSERT INTO "distill_proposals" VALUES(2,'5a4b1dc4b1db40c09b5b610c2ec5637c',1,'shop','said',X'3835B62F2A9DD6A70F45A16C9324DB55',X'C475C87CFA81E418EAAD24A411108E98',X'0D63DF95CEAA3712C35E4F8203665B23','pet','a cat named Momo',NULL,'[2]','[{"index":2,"role":3,"quote":"A cat named Momo."}]',1,'utility_model',1,NULL,1799079447362432,1799079447362432,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "distill_proposals" VALUES(3,'bec6345e7c804b19900b719a854dd019',1,'shop','size M',X'46E38CCC87E695C76F34A5B89D1600D7',X'310A181CD337691F687FDBD1EFC4AF44',NULL,'size','M',NULL,'[0]','[{"index":0,"role":3,"quote":"My size is M."}]',1,'utility_model',2,NULL,1799079447380382,NULL,1799079447384211,'reviewer-1','',NULL,2);
INSERT INTO "distill_proposals" VALUES(4,'ce4e1a2444f4474a834192c9aa521dbc',1,'shop','size S',X'0600FA7E2B9092B2C1621961860C1545',X'310A181CD337691F687FDBD1EFC4AF44',X'4B54179109002B9EF592F2BDBC92C12B','size','S',NULL,'[0]','[{"index":0,"role":3,"quote":"My size is S."}]',1,'utility_model',5,5,1799079447392501,1799079447392501,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "distill_proposals" VALUES(5,'94967ffb7c1840358dc766df6bad370b',1,'shop','size L',X'8F8CCB1FE6BF232D08803C841E344687',X'310A181CD337691F687FDBD1EFC4AF44',X'2CD8BA358B924235CD7E43B79DAA6070','size','L',NULL,'[0]','[{"index":0,"role":3,"quote":"My size is L."}]',1,'utility_model',2,3,1799079447401681,NULL,1799079447405333,'reviewer-1','Checked the order.','Large',2);
INSERT INTO "distill_proposals" VALUES(6,'908a95792fa743a6bb60e56df3ffd6c5',1,'shop','allergy nuts',X'A25588CF68B128120796E3EC595B7047',X'6746E3A11BA9DAD4D09A3EB354B63C3D',X'C69FFB1F5AE783F97253C936619F9F51','allergy','nuts',NULL,'[0]','[{"index":0,"role":3,"quote":"My allergy is nuts."}]',1,'utility_model',2,NULL,1799079447417984,NULL,1799079447422013,'reviewer-1','',NULL,3);
INSERT INTO "distill_proposals" VALUES(7,'db850ec1542046f894b5136be3beed52',1,'shop','allergy milk',X'90516A66735109523971E5FAEB703031',X'6746E3A11BA9DAD4D09A3EB354B63C3D',X'39351048D3B9289D298CBBA65D88B315','allergy','milk',NULL,'[0]','[{"index":0,"role":3,"quote":"My allergy is milk."}]',1,'utility_model',2,NULL,1799079447431017,NULL,1799079447434968,'reviewer-1','',NULL,4);
INSERT INTO "distill_proposals" VALUES(8,'9e351e07117b4c11a9898344beac889d',1,'shop','diet vegan',X'37C9B257C1048CE00FB6C9B50CE33C18',X'068321713342683F2EE06C569F707FB0',X'0BEFE75A38255B65AF35ADC0C988736E','diet','vegan',NULL,'[0]','[{"index":0,"role":3,"quote":"My diet is vegan."}]',1,'utility_model',3,NULL,1799079447443319,NULL,1799079447447341,'reviewer-1','Said of a friend.',NULL,NULL);
INSERT INTO "distill_proposals" VALUES(9,'890ddb6d09584110910e1455c62762f6',1,'shop','mood tired',X'DD95230766C48ADC4B964507A0422CC6',X'C50FCBBF3877A11EF9D9966017871BE1',X'29BE92EBCB9FAB37CE1605251C1281FD','mood','tired',NULL,'[0]','[{"index":0,"role":3,"quote":"My mood is tired."}]',1,'utility_model',4,NULL,1799079447455320,NULL,1799079447458832,'reviewer-1','',NULL,NULL);
INSERT INTO "distill_proposals" VALUES(10,'bb30f702b2a54338b749bf69e921ca8b',9,'other','city Porto',X'6C424D806353DA4770A9517233BCBC20',X'BA7F77189514B4C424FC8F47EFB8B178',X'61A3AFD3102CF6E354B2654F4AD48BA6','city','Porto',NULL,'[0]','[{"index":0,"role":3,"quote":"My city is Porto."}]',1,'utility_model',2,NULL,1799079447466282,NULL,1799079447469967,'reviewer-1','',NULL,5);
CREATE TABLE distill_runs (
	seq INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	owner INTEGER NOT NULL, 
	conversation_id TEXT NOT NULL, 
	queue BLOB NOT NULL, 
	expires_at BIGINT NOT NULL, 
	FOREIGN KEY(owner) REFERENCES distill_owners (seq) ON DELETE CASCADE
);
CREATE TABLE distill_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT distill_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "distill_version" VALUES('0001');
CREATE TABLE model_limits (
	endpoint TEXT NOT NULL, 
	model TEXT NOT NULL, 
	witness TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	tokens INTEGER NOT NULL, 
	expires_at DOUBLE NOT NULL, 
	PRIMARY KEY (endpoint, model, witness, kind)
);
INSERT INTO "model_limits" VALUES('http://127.0.0.1:36625/v1','learned','pleat','window',1500,4.95267944725679302216e+09);
INSERT INTO "model_limits" VALUES('http://127.0.0.1:36625/v1','reported','tenant:shop','window',1200,4.95267944734169197071e+09);
CREATE TABLE models_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT models_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "models_version" VALUES('0001');
CREATE UNIQUE INDEX distill_owners_scope ON distill_owners (tenant, user_id);
CREATE UNIQUE INDEX distill_facts_id ON distill_facts (id);
CREATE INDEX distill_facts_name ON distill_facts (owner, name_key, proposal);
CREATE UNIQUE INDEX distill_facts_once ON distill_facts (owner, fact_key);
CREATE INDEX distill_facts_owner ON distill_facts (owner, seq);
CREATE INDEX distill_proposals_batch ON distill_proposals (owner, conversation_id, batch);
CREATE INDEX distill_proposals_fact ON distill_proposals (fact);
CREATE UNIQUE INDEX distill_proposals_id ON distill_proposals (id);
CREATE INDEX distill_proposals_name ON distill_proposals (owner, name_key, seq) WHERE waiting_since IS NOT NULL;
CREATE UNIQUE INDEX distill_proposals_once ON distill_proposals (owner, fact_key);
CREATE INDEX distill_proposals_owner ON distill_proposals (owner, seq);
CREATE INDEX distill_proposals_owner_status ON distill_proposals (owner, status, seq);
CREATE INDEX distill_proposals_tenant ON distill_proposals (tenant, seq);
CREATE INDEX distill_proposals_tenant_status ON distill_proposals (tenant, status, seq);
CREATE INDEX distill_proposals_waiting ON distill_proposals (waiting_since) WHERE waiting_since IS NOT NULL;
CREATE INDEX distill_runs_queue ON distill_runs (owner, queue, seq);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('distill_owners',9);
INSERT INTO "sqlite_sequence" VALUES('distill_runs',9);
INSERT INTO "sqlite_sequence" VALUES('distill_proposals',10);
INSERT INTO "sqlite_sequence" VALUES('distill_facts',5);
COMMIT;
