import json

import pytest

from pleat.errors import PleatError
from pleat_cli.chat_file import Chat, read_chats

MESSAGES = [
    {"role": "user", "content": "Café\u2028and\x85more"},
    {"role": "assistant", "content": "Two\nlines"},
]


def dumped(value, **options):
    return json.dumps(value, ensure_ascii=False, **options)


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(data):
        (tmp_path / "chat").write_bytes(data if isinstance(data, bytes) else data.encode())
        return read_chats("chat")

    monkeypatch.chdir(tmp_path)
    return read


@pytest.mark.parametrize(
    "text",
    [
        dumped({"messages": MESSAGES, "temperature": 0}, indent=2),
        dumped(MESSAGES),
        dumped(MESSAGES, indent=2),
        "\n".join(map(dumped, MESSAGES)),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", " \n\n"])
def test_every_form_is_the_same_chat_however_it_was_saved(read, text, newline):
    assert read("\ufeff" + f"\n{text}\n".replace("\n", newline)) == {"chat": Chat(MESSAGES)}


def test_json_lines_may_hold_a_chat_on_each_line(read):
    text = dumped({"messages": MESSAGES, "model": "m"}) + "\n\n" + dumped(MESSAGES[:1])
    assert read(text) == {"chat, line 1": Chat(MESSAGES, "m"), "chat, line 3": Chat(MESSAGES[:1])}


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (" \n", "chat is empty"),
        (dumped(MESSAGES).encode("utf-16"), "not UTF-8"),
        ('[\n{"role": "user"},\n]', "line 3: JSON is malformed: trailing comma"),
        ('{"role": "user"}\n\n{"role": ', "line 3: Input data was truncated"),
        ('{"messages": [{}]}\n{"text": "Hi"}', "line 2 is not"),
        ('{"Messages": []}', "missing required field `messages`"),
        ("[]", "length >= 1"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_told_the_cause(read, data, said):
    with pytest.raises(PleatError, match=said):
        read(data)
