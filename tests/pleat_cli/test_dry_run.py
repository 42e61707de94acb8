"""`pleat fit` and `pleat distill`, with no server running."""

import json
import os
import re

import pytest

from pleat_cli.main import main
from tests.pleat_gateway.chats import HI, long_chat, proposing, tool_round
from tests.support.chats import gist
from tests.support.model_server import Refuse

DRIVING = "\x1b]0;title\x07\x1b[2J\x9b1m\u202e[red]red[/red]"
SHOWN = r"\x1b]0;title\x07\x1b[2J\x9b1m\u202e[red]red[/red]"


@pytest.fixture
def model(model_server):
    return model_server.model("m", default=gist)


@pytest.fixture
def pleat(model_server, model, tmp_path, monkeypatch, capsys):
    """Runs a command on a file with these lines. Gives its status and all that it printed."""

    def run(command, lines, *options):
        (tmp_path / "chat.json").write_text("\n".join(map(json.dumps, lines)))
        status = main([command, "chat.json", *options])
        assert os.listdir() == ["chat.json"]  # noqa: PTH208 - nothing was stored.
        return status, "".join(capsys.readouterr())

    models = {"utility_model": model_server.settings("m", window=2000, retries=0)}
    monkeypatch.setenv("PLEAT_MODELS", json.dumps(models))
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pleat_cli.dry_run.configure_logs", lambda level: None)  # Process-wide.
    return run


def fitted(pleat, messages, *options):
    status, printed = pleat("fit", [messages], "--model=utility_model", "--json", *options)
    assert status == 0, printed
    return json.loads(printed)


def test_fit_gives_each_message_its_fate(pleat):
    system = {"role": "system", "content": "Be brief."}
    result = fitted(pleat, [system, *long_chat(30)[:-1], *tool_round("Rain. " * 5000)])
    covers = result["report"]["summary"]["covers"]
    assert result["fates"] == ["kept", *["folded"] * covers, *["kept"] * (62 - covers), "shortened"]
    assert result["report"]["summary"]["text"] in json.dumps(result["messages"])


def test_fit_shows_what_was_recalled(pleat):
    chat = long_chat(30)
    chat[10] = {"role": "user", "content": "My parrot is called Biscuit."}
    chat[-1] = {"role": "user", "content": "What is my parrot called?"}
    _, printed = pleat("fit", [chat], "--model=utility_model")
    assert re.search(r"^ *10 +folded, recalled +user +My parrot", printed, re.M)
    assert re.search(r"^Recalled +text from .*#10", printed, re.M)
    assert fitted(pleat, chat, "--no-recall")["report"]["recalled"] == []


def test_fit_without_folding_calls_no_model(pleat, model):
    result = fitted(pleat, long_chat(30), "--no-compact", "--window", "1000")
    assert (set(result["fates"]), result["report"]["window"]) == ({"dropped", "kept"}, 1000)
    assert model.calls == []


def test_fit_shows_what_would_be_folded_when_the_model_cannot_be_used(pleat, model):
    model.default = Refuse(401, "No key was given")
    status, printed = pleat("fit", [{"model": "utility_model", "messages": long_chat(30)}])
    assert status == 0
    assert re.search(r"^ 0  to fold +user", printed, re.M)
    assert "No summary" in printed


def test_distill_reads_each_chat_of_a_file_on_its_own(pleat, model):
    model.default = proposing(("city", "Oslo"))
    chat = {"messages": [{"role": "user", "content": "I live in Oslo."}]}
    status, printed = pleat("distill", [chat, chat], "--json")
    first, second = map(json.loads, printed.splitlines())
    assert (status, first) == (0, second)
    (proposal,) = first["proposals"]
    assert (proposal["value"], proposal["evidence"][0]["quote"]) == ("Oslo", "I live in Oslo.")


def test_text_cannot_drive_the_terminal(pleat, model):
    said = [{"role": "user", "content": f"I am called {DRIVING}"}]
    model.script(proposing(("name", DRIVING)))
    model.default = Refuse(400, DRIVING)
    for command, *options in [["fit", "--model=utility_model"], ["distill"], ["distill"]]:
        _, printed = pleat(command, said, *options)
        assert "[red]red[/red]" in printed
        assert printed.replace("\n", "").isprintable()
    assert SHOWN in pleat("fit", said, "--model=utility_model")[1]


def test_a_failure_names_the_chat_and_the_cause(pleat):
    assert pleat("fit", [HI]) == (
        1,
        "pleat: chat.json: --model is needed, since the file names none (INVALID_REQUEST)\n",
    )
    status, printed = pleat("distill", [[{"role": "User", "content": "Hi"}]])
    assert (status, "messages[0]" in printed, "role must be" in printed) == (1, True, True)
