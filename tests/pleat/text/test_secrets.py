import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pleat.text.secrets import REDACTED, redact, secrets_in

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
]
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


@pytest.mark.parametrize(
    "unit", [PEM.format("BEGIN"), "password=", "password is ", "1234 ", "a", "\\", "://a:", 'pw:"']
)
def test_a_long_repetitive_text_is_read_to_its_end(unit):
    assert redact(unit * (200_000 // len(unit)) + f"\n\n. {KEYS[0]}").endswith(f". {REDACTED}")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text(st.characters()) | st.sampled_from([*HARMLESS, "密码是", "pw:", "\ud800"])))
def test_no_surrounding_text_hides_a_key(pieces):
    assert BODY not in redact(f"{''.join(pieces)} {KEYS[0]} {''.join(pieces)}")
