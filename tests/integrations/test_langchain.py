import json
from pathlib import Path

import pytest

from tests.support.chats import all_text, calls, labelled, result, turns, user, words
from tests.support.model_server import Refuse, Say
from tests.support.programs import run

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(600)]
AGENT = Path(__file__).with_name("langchain_agent.py")
TASK = "Read the whole report."


@pytest.fixture
def agent(host, model_server, pages, tmp_path):
    programs, variables = host("langchain", "langchain-openai", "langchain-anthropic")

    async def ask(pleat, messages=None, provider="openai", asynchronous=False, **model):
        wire = {"wire": "anthropic"} if provider == "anthropic" else {}
        base_url = model_server.settings("m", **wire)["api_base"]
        job = {
            "model": {
                "model": f"{provider}:m",
                "base_url": base_url,
                "stream_usage": True,
                **model,
            },
            "messages": messages or [user(TASK)],
            "pages": pages,
            "async": asynchronous,
        }
        env = variables | {"PLEAT_ADDRESS": pleat.addresses["context"]}
        command = programs / "python", AGENT, json.dumps(job)
        return json.loads(await run(*command, env=env, cwd=tmp_path))

    return ask


async def test_a_tool_loop_fits_the_window_of_the_models_profile(agent, serve, looping, pages):
    model = looping("m", window=3000)
    answer = await agent(await serve("context"), profile={"max_input_tokens": 3000})

    assert answer["texts"][-1] == "All read."
    assert [text for text in answer["texts"] if text.startswith("Page")] == pages
    assert not any(call.refused for call in model.calls)
    assert all(text in model.calls[-1].text for text in ("Be brief.", TASK, pages[-1]))


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_an_unknown_window_is_learned_from_a_rejection(agent, serve, looping, provider):
    model = looping("m", window=3000)
    pleat = await serve("context")
    answer = await agent(pleat, provider=provider, asynchronous=True, max_tokens=300)

    assert answer["texts"][-1] == "All read."
    assert 1 <= sum(call.refused for call in model.calls) <= 2


async def test_usage_corrects_the_count_before_the_model_rejects_anything(agent, serve, looping):
    model = looping("m", window=3000, ratio=1.5)
    answer = await agent(await serve("context"), profile={"max_input_tokens": 3000})
    assert answer["texts"][-1] == "All read."
    assert not any(call.refused for call in model.calls)


async def test_pleats_own_model_writes_the_summary_under_the_runs_ids(agent, serve, model_server):
    model, summary = model_server.model("m"), labelled("SUMMARY")
    model_server.model("s").default = summary
    models = {"s": model_server.settings("s")}
    pleat = await serve("context", models=models, context={"compact_model": "s"})
    await agent(pleat, [*turns(15), user("And now?")], profile={"max_input_tokens": 3000})

    assert summary in model.calls[0].text
    client = pleat.client.using(tenant="shop", user="ana")
    assert (await client.get_summary(conversation_id="t1")).text == summary


async def test_what_openais_format_cannot_hold_survives_a_cut(agent, serve, model_server):
    model = model_server.model("m", window=3000)
    model.script(Say("Done"))
    failed = result("c0", f"Error: {words(5000)}") | {"status": "error"}
    await agent(
        await serve("context"),
        [user(TASK), calls("c0"), failed],
        provider="anthropic",
        profile={"max_input_tokens": 3000},
        max_tokens=64000,
    )
    (call,) = model.calls
    assert not call.refused
    assert call.messages[-1]["content"][0]["is_error"]
    assert "Error: " in all_text(call.messages[-1]["content"][0]["content"])


async def test_errors_are_langchains_own(agent, serve, model_server):
    model, pleat = model_server.model("m"), await serve("context")
    too_long = await agent(pleat, [user(words(5000))], profile={"max_input_tokens": 1000})
    assert too_long["error"] == "ContextOverflowError"

    model.default = Refuse(400, "Unknown parameter: colour")
    assert (await agent(pleat))["error"] == "OpenAIInvalidRequestError"
    assert len(model.calls) == 1

    wrong_service = await serve("distill")
    wrong_service.addresses = {"context": wrong_service.addresses["distill"]}
    assert (await agent(wrong_service))["error"] == "ModelConnectionError"
    assert len(model.calls) == 1
