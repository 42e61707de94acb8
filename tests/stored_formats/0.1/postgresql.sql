SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.context_conversations (
    tenant text NOT NULL,
    user_id text NOT NULL,
    conversation text NOT NULL,
    record text NOT NULL,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.context_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.distill_facts (
    seq bigint NOT NULL,
    id text NOT NULL,
    owner bigint NOT NULL,
    name_key bytea NOT NULL,
    fact_key bytea NOT NULL,
    proposal bigint NOT NULL
);
CREATE SEQUENCE public.distill_facts_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.distill_facts_seq_seq OWNED BY public.distill_facts.seq;
CREATE TABLE public.distill_marks (
    owner bigint NOT NULL,
    conversation_id text NOT NULL,
    mark bytea NOT NULL,
    capped_at integer
);
CREATE TABLE public.distill_owners (
    seq bigint NOT NULL,
    tenant text NOT NULL,
    user_id text NOT NULL
);
CREATE SEQUENCE public.distill_owners_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.distill_owners_seq_seq OWNED BY public.distill_owners.seq;
CREATE TABLE public.distill_proposals (
    seq bigint NOT NULL,
    id text NOT NULL,
    owner bigint NOT NULL,
    tenant text NOT NULL,
    conversation_id text NOT NULL,
    batch bytea NOT NULL,
    name_key bytea NOT NULL,
    fact_key bytea,
    name text NOT NULL,
    value text NOT NULL,
    confidence double precision,
    turns text NOT NULL,
    evidence text NOT NULL,
    grounded boolean NOT NULL,
    model text NOT NULL,
    status integer NOT NULL,
    replaces bigint,
    created_at bigint NOT NULL,
    waiting_since bigint,
    decided_at bigint,
    reviewer text,
    note text,
    edited_value text,
    fact bigint
);
CREATE SEQUENCE public.distill_proposals_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.distill_proposals_seq_seq OWNED BY public.distill_proposals.seq;
CREATE TABLE public.distill_runs (
    seq bigint NOT NULL,
    owner bigint NOT NULL,
    conversation_id text NOT NULL,
    queue bytea NOT NULL,
    expires_at bigint NOT NULL
);
CREATE SEQUENCE public.distill_runs_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.distill_runs_seq_seq OWNED BY public.distill_runs.seq;
CREATE TABLE public.distill_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.model_limits (
    endpoint text NOT NULL,
    model text NOT NULL,
    witness text NOT NULL,
    kind text NOT NULL,
    tokens integer NOT NULL,
    expires_at double precision NOT NULL
);
CREATE TABLE public.models_version (
    version_num character varying(32) NOT NULL
);
ALTER TABLE ONLY public.distill_facts ALTER COLUMN seq SET DEFAULT nextval('public.distill_facts_seq_seq'::regclass);
ALTER TABLE ONLY public.distill_owners ALTER COLUMN seq SET DEFAULT nextval('public.distill_owners_seq_seq'::regclass);
ALTER TABLE ONLY public.distill_proposals ALTER COLUMN seq SET DEFAULT nextval('public.distill_proposals_seq_seq'::regclass);
ALTER TABLE ONLY public.distill_runs ALTER COLUMN seq SET DEFAULT nextval('public.distill_runs_seq_seq'::regclass);
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'id:folded', '{"epoch":"8e01d093015548f9","cleared":null,"summaries":[{"covers":16,"digest":"+Zdx23zRkdcsIKbzgbsOcQ==","upto":16,"hidden":0,"text":"The user asked about cats, part 1.","at":"2027-01-04T16:17:28.159413Z","budget":1750,"instructions":"","manual":false,"ready":false,"costs":[]}],"layouts":[{"cut":16,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"","length":19,"seen":17,"digest":"XEsOv0tLwPCaACJXK0hWLA==","summary_at":"2027-01-04T16:17:28.159413Z","budget":1750}],"claims":[]}', '2027-01-04 16:17:28.16263+00');
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'content:f21f1d13f0de0fc0cde586ccdff64e3a', '{"epoch":"a3b703b6e2c7d6f6","cleared":null,"summaries":[{"covers":12,"digest":"MuWNvgeVgnMg0a1rIuHH6g==","upto":11,"hidden":0,"text":"The user asked about cats, part 2.","at":"2027-01-04T16:17:28.172253Z","budget":1750,"instructions":"","manual":false,"ready":false,"costs":[]}],"layouts":[{"cut":12,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"","length":15,"seen":13,"digest":"R3A1RSF6grKcOgFzQuD1dQ==","summary_at":"2027-01-04T16:17:28.172253Z","budget":1750}],"claims":[]}', '2027-01-04 16:17:28.174927+00');
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'id:dropped', '{"epoch":"f449ec222f754f25","cleared":null,"summaries":[],"layouts":[{"cut":11,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"","length":15,"seen":13,"digest":"lzHa2XaTkr7qwyy7NMVhxQ==","summary_at":null,"budget":1750}],"claims":[]}', '2027-01-04 16:17:28.179735+00');
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'id:shortened', '{"epoch":"547df6619fd5ba77","cleared":null,"summaries":[],"layouts":[{"cut":0,"pinned":null,"caps":{"2":480},"details":[],"tight":false,"refused_by":"","length":5,"seen":3,"digest":"qpkaAoNXlQoThAqlTyn2DQ==","summary_at":null,"budget":1750}],"claims":[]}', '2027-01-04 16:17:28.184464+00');
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'id:compacted', '{"epoch":"802868ce0bbdd1b0","cleared":null,"summaries":[{"covers":4,"digest":"tLs0EzjyMIRdEut15nHkbg==","upto":3,"hidden":0,"text":"The user asked about cats, part 3.","at":"2027-01-04T16:17:28.192016Z","budget":1750,"instructions":"Keep the colours.","manual":true,"ready":false,"costs":[]}],"layouts":[],"claims":[]}', '2027-01-04 16:17:28.19225+00');
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'id:cleared', '{"epoch":"57d23d3cf2e35578","cleared":{"covers":2,"upto":2,"at":"2027-01-04T16:17:28.194271Z","marks":"XLVRE7ukM/o=","branch":null},"summaries":[],"layouts":[],"claims":[]}', '2027-01-04 16:17:28.194551+00');
INSERT INTO public.context_conversations VALUES ('shop', 'ana', 'content:de0dbd0eb0749ca6c61d22cac8132e4b', '{"epoch":"ed6c8ffc94690f52","cleared":null,"summaries":[],"layouts":[{"cut":12,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"learned","length":15,"seen":13,"digest":"lzHa2XaTkr7qwyy7NMVhxQ==","summary_at":null,"budget":1313},{"cut":13,"pinned":null,"caps":{},"details":[],"tight":false,"refused_by":"reported","length":15,"seen":13,"digest":"lzHa2XaTkr7qwyy7NMVhxQ==","summary_at":null,"budget":1050}],"claims":[]}', '2027-01-04 16:17:28.21447+00');
INSERT INTO public.context_version VALUES ('0001');
INSERT INTO public.distill_facts VALUES (1, 'cbd2a036c9764f809cac4c284a7f529c', 1, '\xba7f77189514b4c424fc8f47efb8b178', '\x0568382ef0bcd1e54644b41f6d6d02e7', 1);
INSERT INTO public.distill_facts VALUES (2, '11984de89be04214a8289b1d8e7f94bf', 1, '\x310a181cd337691f687fdbd1efc4af44', '\xcd95f74c36ce6c42899d291695dcd488', 5);
INSERT INTO public.distill_facts VALUES (3, '3cf2285490f34e0187009bbd728b03e2', 1, '\x6746e3a11ba9dad4d09a3eb354b63c3d', '\xc69ffb1f5ae783f97253c936619f9f51', 6);
INSERT INTO public.distill_facts VALUES (4, 'c9c1e09cd81349a58c7fa1b0e4a04725', 1, '\x6746e3a11ba9dad4d09a3eb354b63c3d', '\x39351048d3b9289d298cbba65d88b315', 7);
INSERT INTO public.distill_facts VALUES (5, '2e310da1123c48f09b422090f9193804', 9, '\xba7f77189514b4c424fc8f47efb8b178', '\x61a3afd3102cf6e354b2654f4ad48ba6', 10);
INSERT INTO public.distill_marks VALUES (1, 'said', '\xbe8d4d2bd020e71e78aadb337746938a', NULL);
INSERT INTO public.distill_marks VALUES (1, 'said', '\x6a6dc5677dc35730b1e7369e246f0553', NULL);
INSERT INTO public.distill_marks VALUES (1, 'said', '\x249de5e39e3825ad0770fb2bf57eab5c', NULL);
INSERT INTO public.distill_marks VALUES (1, 'said', '\x550acfb774d2c2f5289d4b3715cc845e', NULL);
INSERT INTO public.distill_marks VALUES (1, 'size M', '\xb6e312e8d6df7a98952b7765854757cf', NULL);
INSERT INTO public.distill_marks VALUES (1, 'size M', '\xabe52e8f931b71fb71a5f18ddfc3de99', NULL);
INSERT INTO public.distill_marks VALUES (1, 'size S', '\x9ec5e2ad613a4f3fd68e28f9577b2a19', NULL);
INSERT INTO public.distill_marks VALUES (1, 'size S', '\x9e4cf4d25a5b0b9259133c4bc028133a', NULL);
INSERT INTO public.distill_marks VALUES (1, 'size L', '\x4cb2b173317f850508bd438771f847fd', NULL);
INSERT INTO public.distill_marks VALUES (1, 'size L', '\x038874212db62573e2d7a3ef1ce904a1', NULL);
INSERT INTO public.distill_marks VALUES (1, 'allergy nuts', '\x6dc67d0678e498efe36dd3aa4eb3699c', NULL);
INSERT INTO public.distill_marks VALUES (1, 'allergy nuts', '\x94d96229e56694875e1efc94158b2c63', NULL);
INSERT INTO public.distill_marks VALUES (1, 'allergy milk', '\x292e9df10e6605f502dd2c93446c2aef', NULL);
INSERT INTO public.distill_marks VALUES (1, 'allergy milk', '\x77c7ff959f3f833efa8fcf33be538a7f', NULL);
INSERT INTO public.distill_marks VALUES (1, 'diet vegan', '\x17a140b3b8c6389b7291ff8f86547179', NULL);
INSERT INTO public.distill_marks VALUES (1, 'diet vegan', '\xc1616bd6bc9666ffa6ea1a6213c7a6c4', NULL);
INSERT INTO public.distill_marks VALUES (1, 'mood tired', '\xeeaf931d94f9c4d959a90b375974a32e', NULL);
INSERT INTO public.distill_marks VALUES (1, 'mood tired', '\xf675f0d56ee867e33855d424a5906466', NULL);
INSERT INTO public.distill_marks VALUES (9, 'city Porto', '\x1d34794d8f41627125b9f33165992f64', NULL);
INSERT INTO public.distill_marks VALUES (9, 'city Porto', '\x8d4641d24f328c6bad741155e413e573', NULL);
INSERT INTO public.distill_owners VALUES (1, 'shop', 'ana');
INSERT INTO public.distill_owners VALUES (9, 'other', 'ana');
INSERT INTO public.distill_proposals VALUES (2, '6ea5391891974c6887f0f7473ae4ea4f', 1, 'shop', 'said', '\x3835b62f2a9dd6a70f45a16c9324db55', '\xc475c87cfa81e418eaad24a411108e98', '\x0d63df95ceaa3712c35e4f8203665b23', 'pet', 'a cat named Momo', NULL, '[2]', '[{"index":2,"role":3,"quote":"A cat named Momo."}]', true, 'utility_model', 1, NULL, 1799079448239814, 1799079448239814, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.distill_proposals VALUES (1, 'b81f7e07aded48418adebf92b685efa3', 1, 'shop', 'said', '\x3835b62f2a9dd6a70f45a16c9324db55', '\xba7f77189514b4c424fc8f47efb8b178', '\x0568382ef0bcd1e54644b41f6d6d02e7', 'city', 'Zürich', NULL, '[0]', '[{"index":0,"role":3,"quote":"I live in Zürich."}]', true, 'utility_model', 2, NULL, 1799079448235072, NULL, 1799079448250073, 'reviewer-1', '', NULL, 1);
INSERT INTO public.distill_proposals VALUES (3, '8e4843c06ad34d64bb01dce8ae1a492d', 1, 'shop', 'size M', '\x46e38ccc87e695c76f34a5b89d1600d7', '\x310a181cd337691f687fdbd1efc4af44', NULL, 'size', 'M', NULL, '[0]', '[{"index":0,"role":3,"quote":"My size is M."}]', true, 'utility_model', 2, NULL, 1799079448268427, NULL, 1799079448274510, 'reviewer-1', '', NULL, 2);
INSERT INTO public.distill_proposals VALUES (5, 'f5d5612087ed41ed9ef25b22f6a33e81', 1, 'shop', 'size L', '\x8f8ccb1fe6bf232d08803c841e344687', '\x310a181cd337691f687fdbd1efc4af44', '\x2cd8ba358b924235cd7e43b79daa6070', 'size', 'L', NULL, '[0]', '[{"index":0,"role":3,"quote":"My size is L."}]', true, 'utility_model', 2, 3, 1799079448302217, NULL, 1799079448307932, 'reviewer-1', 'Checked the order.', 'Large', 2);
INSERT INTO public.distill_proposals VALUES (4, 'bdfe715757e6461390b118d203481dc2', 1, 'shop', 'size S', '\x0600fa7e2b9092b2c1621961860c1545', '\x310a181cd337691f687fdbd1efc4af44', '\x4b54179109002b9ef592f2bdbc92c12b', 'size', 'S', NULL, '[0]', '[{"index":0,"role":3,"quote":"My size is S."}]', true, 'utility_model', 5, 5, 1799079448288190, 1799079448288190, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.distill_proposals VALUES (6, '7bba25bcf44649ed9597de6da4de254a', 1, 'shop', 'allergy nuts', '\xa25588cf68b128120796e3ec595b7047', '\x6746e3a11ba9dad4d09a3eb354b63c3d', '\xc69ffb1f5ae783f97253c936619f9f51', 'allergy', 'nuts', NULL, '[0]', '[{"index":0,"role":3,"quote":"My allergy is nuts."}]', true, 'utility_model', 2, NULL, 1799079448326309, NULL, 1799079448332080, 'reviewer-1', '', NULL, 3);
INSERT INTO public.distill_proposals VALUES (7, '9c22b4a3cc8643959ed44b4fc0d3671d', 1, 'shop', 'allergy milk', '\x90516a66735109523971e5faeb703031', '\x6746e3a11ba9dad4d09a3eb354b63c3d', '\x39351048d3b9289d298cbba65d88b315', 'allergy', 'milk', NULL, '[0]', '[{"index":0,"role":3,"quote":"My allergy is milk."}]', true, 'utility_model', 2, NULL, 1799079448344650, NULL, 1799079448350362, 'reviewer-1', '', NULL, 4);
INSERT INTO public.distill_proposals VALUES (8, '2d5e598d21084d5cad09d6be2704f339', 1, 'shop', 'diet vegan', '\x37c9b257c1048ce00fb6c9b50ce33c18', '\x068321713342683f2ee06c569f707fb0', '\x0befe75a38255b65af35adc0c988736e', 'diet', 'vegan', NULL, '[0]', '[{"index":0,"role":3,"quote":"My diet is vegan."}]', true, 'utility_model', 3, NULL, 1799079448362616, NULL, 1799079448368327, 'reviewer-1', 'Said of a friend.', NULL, NULL);
INSERT INTO public.distill_proposals VALUES (9, '949f903c84f0478da7eb4a4d1952d479', 1, 'shop', 'mood tired', '\xdd95230766c48adc4b964507a0422cc6', '\xc50fcbbf3877a11ef9d9966017871be1', '\x29be92ebcb9fab37ce1605251c1281fd', 'mood', 'tired', NULL, '[0]', '[{"index":0,"role":3,"quote":"My mood is tired."}]', true, 'utility_model', 4, NULL, 1799079448380070, NULL, 1799079448385885, 'reviewer-1', '', NULL, NULL);
INSERT INTO public.distill_proposals VALUES (10, 'f7bc4455559f48858c4c470dd48c604e', 9, 'other', 'city Porto', '\x6c424d806353da4770a9517233bcbc20', '\xba7f77189514b4c424fc8f47efb8b178', '\x61a3afd3102cf6e354b2654f4ad48ba6', 'city', 'Porto', NULL, '[0]', '[{"index":0,"role":3,"quote":"My city is Porto."}]', true, 'utility_model', 2, NULL, 1799079448396746, NULL, 1799079448402162, 'reviewer-1', '', NULL, 5);
INSERT INTO public.distill_version VALUES ('0001');
INSERT INTO public.model_limits VALUES ('http://127.0.0.1:38933/v1', 'learned', 'pleat', 'window', 1500, 4952679448.200854);
INSERT INTO public.model_limits VALUES ('http://127.0.0.1:38933/v1', 'reported', 'tenant:shop', 'window', 1200, 4952679448.211851);
INSERT INTO public.models_version VALUES ('0001');
SELECT pg_catalog.setval('public.distill_facts_seq_seq', 5, true);
SELECT pg_catalog.setval('public.distill_owners_seq_seq', 9, true);
SELECT pg_catalog.setval('public.distill_proposals_seq_seq', 10, true);
SELECT pg_catalog.setval('public.distill_runs_seq_seq', 9, true);
ALTER TABLE ONLY public.context_conversations
    ADD CONSTRAINT context_conversations_pkey PRIMARY KEY (tenant, user_id, conversation);
ALTER TABLE ONLY public.context_version
    ADD CONSTRAINT context_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.distill_facts
    ADD CONSTRAINT distill_facts_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.distill_marks
    ADD CONSTRAINT distill_marks_pkey PRIMARY KEY (owner, conversation_id, mark);
ALTER TABLE ONLY public.distill_owners
    ADD CONSTRAINT distill_owners_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.distill_proposals
    ADD CONSTRAINT distill_proposals_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.distill_runs
    ADD CONSTRAINT distill_runs_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.distill_version
    ADD CONSTRAINT distill_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.model_limits
    ADD CONSTRAINT model_limits_pkey PRIMARY KEY (endpoint, model, witness, kind);
ALTER TABLE ONLY public.models_version
    ADD CONSTRAINT models_version_pkc PRIMARY KEY (version_num);
CREATE UNIQUE INDEX distill_facts_id ON public.distill_facts USING btree (id);
CREATE INDEX distill_facts_name ON public.distill_facts USING btree (owner, name_key, proposal);
CREATE UNIQUE INDEX distill_facts_once ON public.distill_facts USING btree (owner, fact_key);
CREATE INDEX distill_facts_owner ON public.distill_facts USING btree (owner, seq);
CREATE UNIQUE INDEX distill_owners_scope ON public.distill_owners USING btree (tenant, user_id);
CREATE INDEX distill_proposals_batch ON public.distill_proposals USING btree (owner, conversation_id, batch);
CREATE INDEX distill_proposals_fact ON public.distill_proposals USING btree (fact);
CREATE UNIQUE INDEX distill_proposals_id ON public.distill_proposals USING btree (id);
CREATE INDEX distill_proposals_name ON public.distill_proposals USING btree (owner, name_key, seq) WHERE (waiting_since IS NOT NULL);
CREATE UNIQUE INDEX distill_proposals_once ON public.distill_proposals USING btree (owner, fact_key);
CREATE INDEX distill_proposals_owner ON public.distill_proposals USING btree (owner, seq);
CREATE INDEX distill_proposals_owner_status ON public.distill_proposals USING btree (owner, status, seq);
CREATE INDEX distill_proposals_tenant ON public.distill_proposals USING btree (tenant, seq);
CREATE INDEX distill_proposals_tenant_status ON public.distill_proposals USING btree (tenant, status, seq);
CREATE INDEX distill_proposals_waiting ON public.distill_proposals USING btree (waiting_since) WHERE (waiting_since IS NOT NULL);
CREATE INDEX distill_runs_queue ON public.distill_runs USING btree (owner, queue, seq);
ALTER TABLE ONLY public.distill_facts
    ADD CONSTRAINT distill_facts_owner_fkey FOREIGN KEY (owner) REFERENCES public.distill_owners(seq) ON DELETE CASCADE;
ALTER TABLE ONLY public.distill_marks
    ADD CONSTRAINT distill_marks_owner_fkey FOREIGN KEY (owner) REFERENCES public.distill_owners(seq) ON DELETE CASCADE;
ALTER TABLE ONLY public.distill_proposals
    ADD CONSTRAINT distill_proposals_owner_fkey FOREIGN KEY (owner) REFERENCES public.distill_owners(seq) ON DELETE CASCADE;
ALTER TABLE ONLY public.distill_runs
    ADD CONSTRAINT distill_runs_owner_fkey FOREIGN KEY (owner) REFERENCES public.distill_owners(seq) ON DELETE CASCADE;
