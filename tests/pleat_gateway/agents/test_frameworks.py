"""Agent frameworks finish a tool loop that overflows the window. Each runs as a real program."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.environments import NO_TELEMETRY, environment
from tests.support.model_server import Say
from tests.support.programs import run

HERE = Path(__file__).parent
ROUNDS = 14
ANSWER = "Sales rose on every page."
VARIABLES = NO_TELEMETRY | {"OPENAI_API_KEY": "any-text", "ANTHROPIC_API_KEY": "any-text"}
FRAMEWORKS = (
    "anthropic==2.25.0",
    "langchain==1.7.1",
    "langchain-anthropic==1.9.3",
    "langchain-openai==1.8.11",
    "openai-agents==0.30.0",
    "pydantic-ai-slim[openai]==2.85.0",
)
VERCEL = ("ai@6", "@ai-sdk/openai@3", "zod@4")  # Version 7 needs Node 22, which Debian lacks.


@pytest.fixture
def transport():
    return "embedded"


@pytest.fixture
def model(model):
    for page in range(ROUNDS):
        call = (f"call_{page}", "read_page", f'{{"number":{page}}}')
        model.script(Say(f"Now page {page}.", reasoning="There is more.", calls=[call]))
    model.script(ANSWER)
    return model


@pytest.fixture(scope="module")
def vercel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vercel")
    install = ["npm", "install", "--no-audit", "--ignore-scripts", "--prefix", folder, *VERCEL]
    subprocess.run(install, check=True)
    return shutil.copy(HERE / "vercel.mjs", folder)


def check(model, printed):
    assert printed.strip() == ANSWER
    assert len(model.calls) == ROUNDS + 1
    # Each page reached the model whole, after the model's own words that asked for it.
    for page, call in enumerate(model.calls[1:]):
        asked, result = call.messages[-2:]
        assert f"Now page {page}." in str(asked["content"])
        assert f"Row {page}.30 sold 210." in result["content"]
    page_tokens = model.calls[1].tokens - model.calls[0].tokens
    assert ROUNDS * page_tokens > 1.5 * model.window


@pytest.mark.hosts
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "name", ["openai_agents", "pydantic_ai", "langchain", "langchain_anthropic", "anthropic"]
)
async def test_a_python_framework_finishes_the_loop(site, model, name):
    python = await asyncio.to_thread(environment, *FRAMEWORKS) / "python"
    check(model, await run(python, HERE / "loops.py", name, site.url, env=VARIABLES))


@pytest.mark.node
@pytest.mark.parametrize("way", ["whole", "streamed"])
async def test_vercels_ai_sdk_finishes_the_loop(site, model, vercel, way):
    check(model, await run("node", vercel, site.url, way, env=VARIABLES))
