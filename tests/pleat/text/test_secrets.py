import json
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleat.chat.v1 import chat_pb2 as chat
from pleat.text.secrets import REDACTED, Redactor, redact, secrets_in

# Keys are assembled here so that no scanner takes this file for a leak.
BODY = "q7Zk2LmP9xTb4VnR8cWd3HsY6fJg1AeU5oKi"
PEM = "-----{} RSA PRIVATE " + "KEY-----"
KEYS = [
    *(prefix + BODY for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "ghp_", "hf_")),
    *(prefix + BODY for prefix in ("github_pat_", "glpat-", "xoxb-12-", "AIza", "gsk_", "npm_")),
    "AKIA" + BODY[:16].upper(),
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"{PEM.format('BEGIN')}\n{BODY}\n{BODY}\nAb==\n{PEM.format('END')}",
    f"{PEM.format('BEGIN')}\r\n{BODY}\r\n{BODY}",
    "4111 1111 1111 1111",
    "5555-5555-5555-4444",
    "4242424242424242",
    "3782 822463 10005",
    "6200000000000005",
    "４１１１１１１１１１１１１１１１",
    *(prefix + BODY for prefix in ("glrt-t1_", "ATATT3x", "dp.pt.", "pscale_pw_", "sk_prod_")),
    *(prefix + BODY for prefix in ("PMAK-", "sha256~", "xoxe.xoxp-1-", "rubygems_", "LTAI")),
    f"glpat-{BODY}.01a2b3c4d",
    f"ops_eyJ{BODY}+/{BODY}==",
    f"abc8Q~{BODY[:33]}",
    f"{BODY[:14]}.atlasv1.{BODY}{BODY}",
    "SK" + "0123456789abcdef" * 2,
    "0123456789abcdef" * 2 + "-us21",
]
SEED = (
    "gravity machine north sort system female filter attitude volume fold club stay "
    "feature office ecology stable narrow fog about also you will that this"
)
STATED = [
    ("My password is {}.", "hunter2"),
    ("my password is {} and I like tea", "swordfish"),
    ("My password is {}, don't share it", "correct horse battery staple"),
    ('The password for my bank account is "{}"', "open sesame"),
    ("I changed my password to {} yesterday", "Tr0ub4dor&3"),
    ("my password is: {}", "S3cret!pass"),
    ("my password is {}", "password123"),
    ("my password is {}", "Blue_Horse"),
    ("my password is wrong my password is {}", "hunter2"),
    ("My password's {}", "hunter2"),
    ("Log in with user bob and password {} please", "hunter22"),
    ("{} is my password", "hunter22"),
    ("Password:\n{}", "hunter22"),
    ("**Password:** {}", "hunter22"),
    ("<password>{}</password>", "hunter22"),
    ("mi contraseña es {}", "gatito99"),
    ("a minha senha é {}", "abacaxi"),
    ("mon mot de passe est {}", "soleil75"),
    ("Mein Passwort lautet {}.", "Sommer2024"),
    ("мой пароль: {}", "йцукен123"),
    ("мой пароль {}", "qwerty123"),
    ("我的密码是{}，请记住", "abc12345"),
    ("パスワードは{}です", "sakura2020"),
    ("제 비밀번호는 {}입니다", "seoul1234"),
    ('{{"user": "bob", "password": "{}"}}', "two words"),
    ('"{{\\"password\\": \\"{}\\"}}"', "hunter"),
    ("DB_PASSWORD={}\r\nDB_PORT=5432", "running"),
    ("POSTGRES_PASSWORD={}", "password"),
    ("export SMTP_PASS='{}'", "a#b c"),
    ("Server=db;Password={};Port=1", "p4ss"),
    ("AWS_SECRET_ACCESS_KEY={}", f"{BODY}/+ab"),
    ('{{"access_token": "{}"}}', BODY),
    ("my API key is {}.", "0123456789abcdef0123456789abcdef"),
    ("https://api.example.com/v1?api_key={}&page=2", BODY),
    ("Authorization: Bearer {}", BODY),
    ("postgresql://app:{}@db.example.com:5432/shop", "p@ss"),
    ("redis://:{}@cache", "letmein"),
    ("curl -u bob:{} https://example.com", "letmein"),
    ("my PIN is {}", "4821"),
    ("cvv {}", "123"),
    ("in 2024 {} 12/27", "4111 1111 1111 1111"),
    ("I live on Mill Road and my ATM PIN is {}", "560001"),
    ("my PIN is {}", "482193"),
    ("DATADOG_KEY={}", BODY),
    ("My seed phrase is {} and I live in Oslo.", SEED),
    ("Here are the recovery words for my wallet:\n{}.", SEED.replace(" ", ", ")),
    ('{{"mnemonic": "{}"}}', SEED),
    ("My 24 words:\n1. {}", "".join(f"\n{n}. {w}" for n, w in enumerate(SEED.split(), 1))[4:]),
    ("GET / HTTP/1.1\r\nCookie: {}\r\nHost: a", "theme=dark; sid=s%3Aabc.def; _ga=GA1.2"),
    ("curl -H 'cookie: {}' example.com", "sid=abcdef"),
    ('{{"Set-Cookie": "{}"}}', "id=a3fWa; Secure; HttpOnly"),
    ("Cookie: {}", 'theme=; name="Bo Lee"; sid=abcdef; Expires=Wed, 21 Oct 2026 07:28:00 GMT'),
    ("Cookie: {}", BODY),
    ("seed: {}", SEED.upper()),
    ("smbclient //files/share -U bob%{}", "swordfish"),
    ("name,passwords,notes\nbob,{0}\nana,{0},a,b", "swordfish"),
    ("curl -b {} example.com", "sid=abcdef"),
    ("mysql -u root -p{} shop", "swordfish"),
    ("mysqldump -h db \\\n  -p'{}' shop", "two words"),
    ("sshpass -p {} ssh -p 22 bob@host", "swordfish"),
    ("docker login -u bob -p {} example.com", "letmein"),
    ("redis-cli -h cache -a {} ping", "swordfish"),
    ("sqlcmd -S db -U sa -P '{}'", "Sw0rd!fish"),
    ("deploy --db-password {} --force", "running"),
    ("openssl enc -pass pass:{} -in a", "swordfish"),
    ("CREATE USER bob IDENTIFIED BY '{}';", "swordfish"),
    ("- name: DB_PASSWORD\n  value: {}\n", "swordfish"),
    ("login: bob / {}", "hunter22"),
    ("user,password,city\r\nbob,{0},Oslo\r\nana,{0},Porto\r\n\r\nThanks, bye", "swordfish"),
    ('Import this: "User","Admin password"\n"Lee, Bo","{0}"\nana,"{0}"', "a,b c"),
    ("password;user\n{0};bob\n;ana\n{0};li", "running"),
    ("site\\tname\nuser\tPasswort\tcity\nbob\t{0}\t\n", "Sommer"),
    ("| User | **Password** |\n|---|:-:|\n| bob | `{0}` |\n| ana | {0} |\n\nDone", "swordfish"),
    (" id | api_key | plan\n----+---------+-----\n  1 | {0} | pro\n(1 row)", "abcdef"),
    ("NAME     PASSWORD    CITY\nBo Lee   {0}   Oslo\nana      {0}   Porto", "swordfish"),
    ("| user | bob |\n| password | {} |\n| city | Oslo |", "swordfish"),
    ('{{"csv": "user,password\\nbob,{0}\\nana,{0}\\n"}}', "swordfish"),
    ("INSERT INTO users (name, password) VALUES ('bob', '{0}'), ('ana', '{0}');", "swordfish"),
    ('{{"columns": ["user", "password"], "rows": [["bob", "{0}"], ["ana", "{0}"]]}}', "swordfish"),
    ("用户,密码\n小明,{}", "abcdef"),
]
HARMLESS = [
    "I forgot my password",
    "I forgot my password, can you help?",
    "I forgot my password to the portal.",
    "How do I reset my password?",
    "My password is not working",
    "My password is wrong. The password was changed last week.",
    "The password is case sensitive",
    "A password is required to log in",
    "Your password must be at least 12 characters",
    "Use your password to unlock the phone",
    "Olvidé mi contraseña; mi contraseña es incorrecta",
    "我忘记了密码，密码是什么？",
    "パスワードを忘れました",
    "Order 112-4567890-1234567, booking ZFA04Y, card credit_card_4421486 ending in 4242",
    "Order number 4111111111111111 has shipped",
    "Parcel 4111111111111112, at 1735689600000, call +1 415 555 0132",
    "ratio 0.4111111111111111, /runs/4111111111111111/log",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "id 41111111-4111-1111-1111-111111111111 or 550e8400-e29b-41d4-a716-446655440000",
    "/etc/passwd, PWD=/home/bob, ~/.ssh/id_rsa and https://example.com:8080/a@b",
    "sk-learn-compatible-estimators and task-0123456789abcdef0123",
    "def login(user: str, password: str, token: Token | None = None):",
    'connect(password=password, api_key=os.environ["KEY"], token=self.token)',
    "password = getpass.getpass()",
    'PASSWORD=${DB_PASSWORD}, "password": "<password>", password: ********',
    '{"max_tokens": 12345678, "next_page_token": "CiAKGjBpNDd2Nmp2Zml2", "password": null}',
    "The secret is patience. Basic economy_2024 fares.",
    "Send it to 12 MG Road, Bengaluru, PIN code 560001",
    "My address is 4 Temple View, Aluva. PIN: 683101",
    "Rose Villa, Aluva, Ernakulam, PIN 683101",
    "My pincode is 560034",
    "name,city,pin\nAsha,Pune,411001",
    "I lost my seed phrase when we moved house last spring, and nobody could help with that.",
    "Cookie: chocolate chip. The cookie = something sweet.",
    "mkdir -p build && ssh -p 2222 host; docker run -p 80:80 mysql; mysql -u root -p shop",
    "Use the --password flag, or --password-stdin, as in --password PASSWORD",
    "connect(\n    user, password, host,\n    port, timeout, retries,\n)",
    "Send your name, password, and email.\nThen wait, sign in, and start.",
    'a,password," "\nb,c,d',
    "Use a password to store notes. **Password**: Ensure that it is long.",
    "npm_config_user_agent, hf_hub_download_with_retries, CACHE_KEY=users:2024:list",
]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
@pytest.mark.parametrize("around", ["{}", "Use {}, thanks.", "这是{}。", '{{"note": "a\\n{}"}}'])
def test_a_known_format_goes_wherever_it_stands(key, around):
    assert redact(around.format(key)) == around.format(REDACTED)


@pytest.mark.parametrize(("around", "secret"), STATED)
def test_a_stated_secret_goes_and_the_rest_stays(around, secret):
    clean = around.format(REDACTED)
    assert redact(around.format(secret)) == clean
    assert set(secrets_in(around.format(secret))) == {secret}
    assert redact(clean) == clean


@pytest.mark.parametrize("text", HARMLESS)
def test_what_only_resembles_a_secret_stays(text):
    assert redact(text) == text


def test_json_stays_json():
    document = {"key": KEYS[14], "password": "a\\b", "cards": ["4242424242424242"] * 2}
    assert json.loads(redact(json.dumps(document))) == {
        "key": REDACTED,
        "password": REDACTED,
        "cards": [REDACTED, REDACTED],
    }


def read(*texts):
    """The redactor after a chat that the assistant opens, and each message as it was returned."""
    redactor, roles = Redactor(), [chat.ROLE_ASSISTANT, chat.ROLE_USER] * len(texts)
    said = [redactor.read(chat.Message(role=r), t) for r, t in zip(roles, texts, strict=False)]
    return redactor, said


@pytest.mark.parametrize(
    ("question", "around", "secret"),
    [
        ("What is your password?", "{}", "hunter22"),
        ("What is your password?", "{}", "swordfish"),
        ("What is your password?", "It's {}. My flight is HAT170.", "Tr0ub4dor&3"),
        (
            "What's the password? I will then sign in for you.",
            "Sure, it is {} and hurry",
            "swordfish",
        ),
        ("Please enter your passphrase.", "{}", "correct horse battery staple"),
        ("Please send:\n1. Your username\n2. Your password", "bob@example.com / {}", "hunter22"),
        ("Do you have the password?", "Let me look... found it, {}", "hunter22"),
        ("That did not work, so what is your password?", "The usual: {}", "sunflower"),
        ("Do you remember your password?", "I live in Oslo and it's {}", "swordfish"),
        ("Wie lautet Ihr Passwort?", "Es ist {}", "Sonnenblume"),
        ("What is the CVV?", "{}", "123"),
        ("And your PIN?", "{}", "4821"),
        ("What is your recovery phrase?", "Here you go: {}", SEED),
        ("¿Cuál es tu contraseña?", "Es {}", "gatito"),
        ("请告诉我您的密码。", "是{}，谢谢", "abc12345"),
    ],
)
def test_the_answer_to_a_question_for_a_secret_goes_and_so_do_its_echoes(question, around, secret):
    redactor, said = read(question, around.format(secret), f"I tried “{secret}”.")
    assert said == [question, around.format(REDACTED), f"I tried “{REDACTED}”."]
    assert redactor.holds_secret(f"The user chose {secret.upper()}")


@pytest.mark.parametrize(
    ("question", "reply"),
    [
        *(("What is your password?", reply) for reply in ("I forgot it", "No", "Sorry, why?")),
        ("What is your password?", "Hang on"),
        ("What is your password?", "I set it in 2019. My order number is ZFA04Y12."),
        ("Did you reset your password?", "Yesterday"),
        ("Your password was reset. What is your booking code?", "ZFA04Y"),
        ("Please never share your password. Which flight?", "HAT170"),
        ("What is the PIN code of your delivery address?", "560001"),
    ],
)
def test_another_reply_stays(question, reply):
    assert read(question, reply)[1] == [question, reply]


def test_a_question_stays_open_until_it_is_answered_and_a_user_may_announce_a_secret():
    redactor, _ = read("What is your password?", "Hang on")
    user = chat.Message(role=chat.ROLE_USER)
    texts = ["hunter22", "ZFA04Y", "The other password is:", "swordfish"]
    assert [redactor.read(user, text) for text in texts] == [REDACTED, *texts[1:3], REDACTED]


def test_an_echo_is_a_whole_word_or_a_part_of_a_long_secret_and_never_a_default():
    redactor, _ = read(
        "Hello", f"My PIN is 4821. DB_PASSWORD=postgres\nCookie: a=b; sid={BODY}\n{KEYS[14]}"
    )
    text = "Order 148213 is in postgres. {} {}"
    assert redactor.redact(text.format("4821", BODY)) == text.format(REDACTED, REDACTED)
    assert not Redactor().holds_secret("4821")


def test_no_number_of_later_secrets_makes_it_forget_one():
    redactor, _ = read(*(f"password: p{n}x-word" for n in range(3000)))
    assert (
        redactor.redact(" ".join(f"p{n}x-word" for n in range(3000))).split() == [REDACTED] * 3000
    )


def cpu_seconds(text):
    start = time.process_time()
    _, said = read("What is your password?", f"{text}1\n\n. {KEYS[0]}", text)
    assert said[1].endswith(f". {REDACTED}")
    return time.process_time() - start


@pytest.mark.parametrize("opening", ["", "password: ", "token=", "a,password\n"])
@pytest.mark.parametrize(
    "unit",
    [
        PEM.format("BEGIN"),
        "password",
        "pw=a1 ",
        "1234 ",
        "aA",
        "\\",
        "://a:",
        'pw:"',
        "mysql ",
        ",pin",
    ],
)
def test_time_grows_linearly(opening, unit):
    texts = (opening + unit * (size // len(unit)) for size in (5_000, 80_000))
    # The best of three, since the process's CPU time includes any garbage collection.
    small, large = (min(cpu_seconds(text) for _ in range(3)) for text in texts)
    assert large < 16 * 5 * small + 0.05  # Quadratic time would be 256 times as long.


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters()) | st.sampled_from([*HARMLESS, "密码是", "pw:", "\ud800"])))
def test_no_surrounding_text_hides_a_key(pieces):
    assert BODY not in redact(f"{''.join(pieces)} {KEYS[0]} {''.join(pieces)}")


PIECES = [
    "password",
    "pin",
    "seed phrase",
    "密码",
    "é",
    "\ud800",
    *",|\t\n\\\"' :()[]",
    "a1b2c3",
    SEED,
]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), max_size=4))
def test_any_chat_is_read_and_what_is_kept_is_unchanged(texts):
    for text, said in zip(texts, read(*texts)[1], strict=True):
        assert all(piece in text for piece in said.split(REDACTED))
