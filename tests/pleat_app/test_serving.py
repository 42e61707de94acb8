"""`pleat serve --gateway`, as a real process."""

import asyncio
import signal

import aiohttp
import pytest

from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Say

HI = [{"role": "user", "content": "Hi"}]


@pytest.fixture
def model(model_server):
    return model_server.model("m", default="Hello")


@pytest.fixture
async def pleat(spawn, model, model_server):
    return await spawn("context", "distill", "gateway", models={"m": model_server.settings("m")})


async def complete(pleat, **headers):
    url, body = f"{pleat.url}/v1/chat/completions", {"model": "m", "messages": HI}
    async with aiohttp.request("POST", url, json=body, headers=headers) as response:
        return (await response.json())["choices"][0]["message"]["content"]


async def test_both_ways_in_are_counted_and_logged_alike_and_outlive_a_hangup(pleat):
    pleat.process.send_signal(signal.SIGHUP)
    await eventually(lambda: pleat.logs("signal_ignored"))
    await pleat.client.using(request_id="r-1").reply(HI, model="m")
    assert await complete(pleat, **{"X-Request-Id": "r-1"}) == "Hello"
    assert await pleat.metric("grpc_server_handled_total", grpc_method="Chat", grpc_code="OK") == 2
    assert await pleat.stop() == 0
    over_grpc, over_http = ({**line, "ms": 0, "at": 0} for line in pleat.logs("call"))
    assert over_grpc == over_http
    assert over_http["request_id"] == "r-1"


async def test_an_open_answer_finishes_after_sigterm(pleat, model):
    model.script(Say(["Hel", gate := Gate(), "lo"]))
    answer = asyncio.create_task(complete(pleat))
    await eventually(lambda: model.calls)
    pleat.process.terminate()
    await eventually(lambda: pleat.logs("stopping"))
    gate.open()
    assert (await answer, await pleat.process.wait()) == ("Hello", 0)


async def test_a_second_signal_cuts_an_open_answer(pleat, model):
    model.script(Say(gate=Gate()))
    answer = asyncio.create_task(complete(pleat))
    await eventually(lambda: model.calls)
    pleat.process.terminate()
    await eventually(lambda: pleat.logs("stopping"))
    assert await asyncio.wait_for(pleat.stop(), 30) == 0  # Well short of shutdown_seconds.
    with pytest.raises(aiohttp.ClientError):
        await answer
    assert pleat.logs("call")[0]["status"] == "CANCELLED"
