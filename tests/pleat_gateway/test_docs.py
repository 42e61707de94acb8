"""The Python examples of the docs, run as they stand but for their addresses."""

import ast
import asyncio
import json
import re
from pathlib import Path

import pytest

from tests.pleat_gateway.chats import proposing
from tests.support.model_server import Raw, Refuse

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def transport():
    return "embedded"


def examples(name, addresses):
    source = "\n".join(re.findall(r"```python\n(.*?)```", (DOCS / name).read_text(), re.S))
    for shown, real in addresses.items():
        assert shown in source
        source = source.replace(shown, real)
    return compile(source, name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


async def test_the_integration_guide_runs(site, model_server, utility, capsys):
    soup = "Lentil soup, with bread. " * 60
    utility.window = 128_000
    utility.script(soup)
    facts = proposing(("diet", "vegetarian"))
    utility.default = lambda call: (
        facts if "response_format" in call.body else "They chose lentil soup, with bread."
    )
    own = model_server.model("smollm2")
    curry = {"message": {"role": "assistant", "content": "Curry."}}
    completion = json.dumps({"choices": [curry], "usage": {"prompt_tokens": 450}})
    own.script(
        Refuse(400, "This model's maximum context length is 8000 tokens."),
        Raw(completion, headers={"Content-Type": "application/json"}),
    )
    addresses = {
        "127.0.0.1:50051": site.services.addresses["context"],
        "127.0.0.1:50052": site.services.addresses["distill"],
        "http://127.0.0.1:8080": model_server.url,
    }
    names = {}
    await eval(examples("integrating.md", addresses), names)
    await names["openai"].close()

    assert [message["content"] for message in names["messages"][1::2]] == [soup, "Curry."]
    assert any("diet: vegetarian" in call.text for call in utility.calls)
    printed = capsys.readouterr().out
    assert "Summarised up to message 1: They chose lentil soup" in printed
    assert "That message alone is too long" in printed


async def test_the_gateway_example_runs(site, utility, capsys):
    utility.script("Soup.")
    code = examples("gateway.md", {"http://127.0.0.1:8000": site.url})
    await asyncio.to_thread(exec, code, {})
    assert re.search(r"^Soup\.\n\d+ of 128000$", capsys.readouterr().out, re.M)


async def test_the_quick_start_runs(site, utility, capsys):
    utility.script("Visit the market.", proposing(("city", "Leeds")))
    context, distill = (site.services.addresses[name] for name in ("context", "distill"))
    code = examples("quickstart.md", {"Client()": f"Client({context!r}, {distill!r})"})
    await asyncio.to_thread(exec, code, {})
    assert re.findall(r"(?m)^(?:Visit|city).*", capsys.readouterr().out) == [
        "Visit the market.",
        "city = Leeds",
    ]


async def test_the_examples_of_distilling_run(site, capsys):
    names = {"client": site.services.client}
    await eval(examples("distilling.md", {}), names)
    assert [fact.value for fact in names["everything"].facts] == ["York"]
    assert capsys.readouterr().out.endswith("value='Leeds', confidence=None, turns=[0])] 1\n")
