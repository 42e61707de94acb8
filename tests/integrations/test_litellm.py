import asyncio
import json
import os
import secrets
import socket
from types import SimpleNamespace

import aiohttp
import pytest

from tests.support.chats import labelled, result, turns, user, words
from tests.support.model_server import Refuse, Say

pytestmark = [pytest.mark.hosts, pytest.mark.timeout(600)]
TASK = "Read the whole report."
SUMMARY = labelled("SUMMARY")
TOOLS = [{"type": "function", "function": {"name": "read_page", "parameters": {"type": "object"}}}]


@pytest.fixture
def start(host, model_server, cleanup, tmp_path):
    """Runs LiteLLM's proxy, with a model for each name and window. None is a window not given."""
    programs, variables = host("litellm[proxy]")

    async def start(pleat, deployments=1, **windows):
        models = [
            {
                "model_name": f"our-{name}",
                "litellm_params": {
                    "model": f"hosted_vllm/{name}",
                    "api_base": model_server.settings(name)["api_base"],
                },
                "model_info": {"id": f"{name}-{number}", "max_input_tokens": window},
            }
            for name, window in windows.items()
            for number in range(deployments)
        ]
        config = {
            "model_list": models,
            "litellm_settings": {"callbacks": "pleat.integrations.litellm.callback"},
            "router_settings": {"retry_policy": {"BadRequestErrorRetries": 2}},
        }
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        key = f"sk-{secrets.token_hex(16)}"
        ours = {"PLEAT_ADDRESS": pleat.addresses["context"], "LITELLM_MASTER_KEY": key}
        process = await asyncio.create_subprocess_exec(
            *(programs / "litellm", "--config", "config.yaml", "--host", "127.0.0.1"),
            *("--port", str(port)),
            env=os.environ | variables | ours,
            cwd=tmp_path,
        )
        cleanup.push_async_callback(process.wait)
        cleanup.callback(lambda: process.returncode is None and process.kill())
        headers = {"Authorization": f"Bearer {key}"}
        session = aiohttp.ClientSession(f"http://127.0.0.1:{port}", headers=headers)
        await cleanup.enter_async_context(session)

        async def ask(name, messages, path="/v1/chat/completions", **fields):
            body = {"model": f"our-{name}", "messages": messages, **fields}
            async with session.post(path, json=body) as reply:
                return SimpleNamespace(status=reply.status, text=await reply.text())

        while process.returncode is None:
            try:
                (await session.get("/health/liveliness")).close()
                return ask
            except aiohttp.ClientConnectionError:
                await asyncio.sleep(0.2)
        raise RuntimeError("LiteLLM's proxy did not start")

    return start


async def read_report(ask, name, pages, **fields):
    messages = [user(TASK)]
    for number, page in enumerate(pages):
        reply = await ask(name, messages, tools=TOOLS, **fields)
        assert reply.status == 200 and f"call_{number}" in reply.text, reply.text
        function = {"name": "read_page", "arguments": json.dumps({"page": number})}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        messages += [{"role": "assistant", "tool_calls": [call]}, result(call["id"], page)]
    assert "All read." in (await ask(name, messages, tools=TOOLS, **fields)).text


async def test_tool_loops_that_overflow_finish(start, serve, looping, pages):
    known, unknown = looping("known", window=3000), looping("unknown", window=3000)
    dense, streamed = (looping(name, window=3000, ratio=1.5) for name in ("dense", "streamed"))
    ask = await start(await serve("context"), known=3000, unknown=None, dense=3000, streamed=3000)

    await read_report(ask, "known", pages, max_tokens=64000)
    assert not any(call.refused for call in known.calls)
    assert TASK in known.calls[-1].text and pages[-1] in known.calls[-1].text

    await read_report(ask, "unknown", pages, stream=True)
    assert 1 <= sum(call.refused for call in unknown.calls) <= 2

    # These count half as many tokens again as Pleat does, which their usage tells it in time.
    await read_report(ask, "dense", pages)
    await read_report(ask, "streamed", pages, stream=True)
    assert not any(call.refused for call in dense.calls + streamed.calls)


async def test_summaries_ids_and_errors(start, serve, model_server, looping):
    model = looping("m", rounds=0, window=3000)
    model_server.model("s").default = SUMMARY
    models = {"s": model_server.settings("s")}
    pleat = await serve("context", models=models, context={"compact_model": "s"})
    ask = await start(pleat, m=3000)
    chat = [*turns(15), user("And now?")]

    claimed = {"user_api_key_team_id": "other"}  # Only the key says whose team it is.
    ids = {"user": "ana", "litellm_session_id": "s1", "litellm_metadata": claimed}
    assert (await ask("m", chat, metadata=claimed, **ids)).status == 200
    assert SUMMARY in model.calls[-1].text
    summary = await pleat.client.using(user="ana").get_summary(conversation_id="s1")
    assert summary.text == SUMMARY

    assert (await ask("m", chat, path="/v1/messages", max_tokens=100)).status == 200
    assert SUMMARY in model.calls[-1].text

    unnamed = (await pleat.client.export_context()).conversations
    assert not any(conversation.id for conversation in unnamed)

    # With no usage from the model, LiteLLM bills for what was sent, not for the whole chat.
    model.script(Say("Hello", usage=False))
    reply = await ask("m", chat, stream=True, stream_options={"include_usage": True})
    events = [json.loads(line[6:]) for line in reply.text.splitlines() if line[6:7] == "{"]
    assert 0 < events[-1]["usage"]["prompt_tokens"] < 3000

    too_long = await ask("m", [user(words(5000))])
    assert too_long.status == 400 and "ContextWindowExceededError" in too_long.text
    invalid = await ask("m", [{"role": "wizard", "content": "Hi"}], max_tokens="many")
    assert invalid.status == 400 and "Pleat: messages[0]" in invalid.text
    model.default = Refuse(400, "Unknown parameter: colour")
    rejected = await ask("m", [user("Hi")])
    assert rejected.status == 400 and "colour" in rejected.text


async def test_a_fallback_is_fitted_anew_and_no_retry_is_needed_to_learn(start, serve, looping):
    small, large = looping("small", rounds=0, window=1000), looping("large", rounds=0, window=3000)
    looping("unknown", rounds=0, window=2000)
    ask = await start(await serve("context"), small=1000, large=3000, unknown=None)
    chat = [*turns(20), user(words(1200))]

    assert (
        await ask("small", chat, context_window_fallbacks=[{"our-small": ["our-large"]}])
    ).status == 200
    assert not small.calls and [call.refused for call in large.calls] == [False]
    assert [(await ask("unknown", chat, num_retries=0)).status for _ in range(2)] == [400, 200]


async def test_while_pleat_is_down_nothing_is_sent_and_no_model_is_blamed(
    start, spawn, model_server
):
    model, pleat = model_server.model("m"), await spawn("context")
    ask = await start(pleat, deployments=2, m=3000)
    await pleat.kill()
    for _ in range(15):  # After five failures each, the router would answer 429 itself.
        reply = await ask("m", [user("Hi")], num_retries=0)
        assert reply.status == 500 and "Pleat" in reply.text
    assert not model.calls
