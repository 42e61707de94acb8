import json
import subprocess
import tomllib

import pytest

from tests.support.chats import words
from tests.support.environments import NO_TELEMETRY, UV, environment
from tests.support.model_server import Raw, Say
from tests.support.programs import ROOT

CLIENT = ROOT / "clients/python"
ROUNDS = 14


@pytest.fixture(scope="session")
def host(tmp_path_factory):
    """Gives a framework's programs, and the variables with which they find `pleat-client` alone."""
    needs = tomllib.loads((CLIENT / "pyproject.toml").read_text())["project"]["dependencies"]
    client = tmp_path_factory.mktemp("pleat-client")
    install = [UV, "pip", "install", "-q", "--no-deps", "--reinstall", "--target", client, CLIENT]
    subprocess.run(install, check=True)
    variables = {**NO_TELEMETRY, "PYTHONPATH": str(client)}
    return lambda *packages: (environment(*packages, *needs), variables)


def in_one_piece(say, tokens):
    """The scripted server only streams, as Pleat itself always asks it to."""
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": arguments}}
        for id_, name, arguments in say.calls
    ]
    message = {"role": "assistant", "content": say.text, "tool_calls": calls or None}
    choice = {"index": 0, "message": message, "finish_reason": say.finish}
    usage = {"prompt_tokens": tokens, "completion_tokens": 9, "total_tokens": tokens + 9}
    body = {"id": "1", "created": 1, "model": "m", "choices": [choice], "usage": usage}
    return Raw(json.dumps(body), headers={"Content-Type": "application/json"})


@pytest.fixture
def looping(model_server):
    """Makes a model that asks for one page in each round, and answers after the last."""

    def make(name, rounds=ROUNDS, **options):
        model = model_server.model(name, strict=True, **options)

        def step(call):
            done = sum(not each.refused for each in model.calls) - 1
            reading = [(f"call_{done}", "read_page", json.dumps({"page": done}))]
            say = Say(calls=reading, finish="tool_calls") if done < rounds else Say("All read.")
            return say if call.body.get("stream") else in_one_piece(say, call.tokens)

        model.default = step
        return model

    return make


@pytest.fixture
def pages():
    """About three times as many tokens as the tests' window of 3,000."""
    return [f"Page {number}: {words(600, number)}" for number in range(ROUNDS)]
