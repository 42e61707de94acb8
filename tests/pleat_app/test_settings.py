import re
from pathlib import Path

import pytest

from pleat.errors import StartError
from pleat_app.settings import load_settings, setting_names

FILE = """
database_url = "sqlite:///chats.db"

[context]
compact = false

[models."GPT-4.1"]
model = "openai/gpt-4.1"
api_key_env = "PLEAT_OPENAI_KEY"
"""


@pytest.fixture
def load(tmp_path):
    def load(text="", encoding="utf-8", **environment):
        (tmp_path / "pleat.toml").write_bytes(text.encode(encoding))
        return load_settings(tmp_path / "pleat.toml", environment)

    return load


def test_no_file_is_needed():
    settings = load_settings(None, {"HOME": "/"})
    assert (settings.database_url, settings.models) == ("sqlite:///pleat.db", {})
    assert settings.context.listen == "127.0.0.1:50051"


def test_variables_override_single_settings_of_the_file(load):
    settings = load(
        FILE,
        PLEAT_CONTEXT__LISTEN="[::1]:7",
        PLEAT_MODELS__GPT_4_1__WINDOW="8192",
        PLEAT_MODELS__UTILITY_MODEL__MODEL="openai/small",
        PLEAT_ACCESS__TOKENS='{"ci": {"token_env": "PLEAT_A_TOKEN"}}',
        PLEAT_ACCESS__TOKENS__CI__RIGHTS='["review"]',
        PLEAT_A_TOKEN="secret",
    )
    assert (settings.context.listen, settings.context.compact) == ("[::1]:7", False)
    assert list(settings.models) == ["GPT-4.1", "utility_model"]
    assert settings.models["GPT-4.1"].window == 8192
    assert settings.access.tokens["ci"].rights == ("review",)


def test_variables_that_are_meant_for_something_else_are_let_be(load):
    others = ["OPENAI_KEY", "TOKEN", "SERVICE_HOST", "PORT", "CONTEXT_PORT_50051_TCP_ADDR"]
    assert load(FILE, **{f"PLEAT_{name}": "tcp://x" for name in others}) == load(FILE)


def test_a_file_from_windows_reads_the_same(load):
    assert load(FILE.replace("\n", "\r\n"), "utf-8-sig") == load(FILE)


@pytest.mark.parametrize(
    ("text", "environment", "message"),
    [
        ("[context]\ncompcat = true", {}, "context.compcat: is not a setting.* context.compact "),
        ("[Context]", {}, "Context: is not a setting. The nearest is context"),
        ('[context]\ncompact = "no"', {}, "context.compact: .*boolean"),
        ('[models.m]\nmodel = "a/b"\nwindow = true', {}, "models.m.window: .*integer"),
        ('[models.m]\nmodel = "a/b"\napi_key = "horse"', {}, "models.m.api_key: .*api_key_env"),
        ("[models.m]", {}, "models.m.model: .*required"),
        ('[distill]\nlisten = "50052"', {}, "distill.listen: must be HOST:PORT"),
        ("[access.tokens.a]", {}, "access.tokens.a: needs either"),
        ("compact: true", {}, r"pleat.toml: is not valid TOML.*line 1"),
        ("", {"PLEAT_CONTEXT_LISTEN": "a:1"}, "PLEAT_CONTEXT_LISTEN.*PLEAT_CONTEXT__LISTEN"),
        ("", {"PLEAT_PORT": "8080"}, "PLEAT_PORT.*is not a setting"),
        ("", {"PLEAT_LIMITS__MAX_CALLS": "horse"}, r"max_calls \(PLEAT_LIMITS__MAX_CALLS\): "),
        ("", {"PLEAT_DATABASE_URL": "mysql://u:horse@db"}, "PLEAT_DATABASE_URL.*must start"),
    ],
)
def test_a_wrong_setting_is_named_and_its_value_is_not(load, text, environment, message):
    with pytest.raises(StartError, match=message) as caught:
        load(text, **environment)
    assert "horse" not in str(caught.value)


def test_a_file_that_cannot_be_read_is_named(load, tmp_path):
    with pytest.raises(StartError, match=r"pleat\.toml: is not UTF-8"):
        load(FILE, "utf-16")
    with pytest.raises(StartError, match=r"absent\.toml: .*No such file"):
        load_settings(tmp_path / "absent.toml", {})


def test_the_manual_lists_exactly_the_settings_and_its_examples_load(load):
    manual = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    listed = re.findall(r"^\| `([a-z][\w.]*)` \|", manual, re.MULTILINE)
    assert sorted(listed) == sorted(".".join(name) for name in setting_names())
    examples = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert [load(example).models for example in examples]
