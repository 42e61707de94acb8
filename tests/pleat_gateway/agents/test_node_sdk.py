"""The official Node SDK against the gateway. The checks are in node_sdk.mjs."""

import shutil
from pathlib import Path

import pytest

from tests.support.model_server import Say
from tests.support.programs import run

SDK = "openai@6"  # Version 7 needs Node 22, which Debian does not have.


@pytest.mark.node
async def test_the_node_sdk_works_unchanged(site, model, tmp_path):
    script = shutil.copy(Path(__file__).with_name("node_sdk.mjs"), tmp_path)
    await run("npm", "install", "--no-audit", "--ignore-scripts", "--prefix", tmp_path, SDK)
    calls = [("a", "weather", '{"city":"Oslo"}'), ("b", "weather", '{"city":"Lima"}')]
    tool_loop = [Say(calls=calls), "Cold in Oslo, and mild in Lima. 🎉"]
    model.script(*tool_loop, *tool_loop, "It fits.", Say("Half of the", fault="end"))

    sdk_settings = {"OPENAI_BASE_URL": f"{site.url}/v1", "OPENAI_API_KEY": "any-text"}
    await run("node", script, env=sdk_settings)
    for answered in model.calls[1], model.calls[3]:
        assert [m["content"] for m in answered.messages[2:]] == ["1 degrees", "2 degrees"]
