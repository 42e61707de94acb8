import asyncio

import grpc
import psutil
import pytest
import pytest_asyncio

from pleat.context.v1.context_pb2 import ChatRequest
from pleat.distill.v1.distill_pb2 import DistillRequest
from tests.support.chats import prompt, user
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, ModelServer, Raw, Refuse, Say
from tests.support.services import as_process, error_reason, failure_of, reason_of

pytestmark = pytest.mark.asyncio(loop_scope="module")
KEY = "k3y-Zq81mNv0Lp4Tx7Rb"


@pytest.fixture(scope="module")
def server():
    with ModelServer() as server:
        yield server


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def pleat(server, tmp_path_factory):
    models = {
        "m": server.settings("m", api_key_env="MODEL_KEY"),
        "hangs": server.settings("m", first_token_timeout=0.5),
        "stalls": server.settings("m", stall_timeout=0.5),
    }
    url = f"sqlite:///{tmp_path_factory.mktemp('faults')}/pleat.db"
    async with as_process(database_url=url, models=models, env={"MODEL_KEY": KEY}) as pleat:
        yield pleat
        await eventually(lambda: no_call_is_open(pleat))
        assert [line for line in pleat.logs() if line["level"] == "error"] == []


@pytest.fixture
def model(server):
    server.models.clear()
    return server.model("m")


async def no_call_is_open(pleat):
    return await pleat.metric("pleat_open_calls") == 0


def chat(pleat, model="m", **options):
    return pleat.context.Chat(ChatRequest(prompt=prompt([user("Hello")], model=model)), **options)


async def first_delta(call):
    while not (response := await call.read()).HasField("delta"):
        pass
    return response.delta.text


async def test_a_cancelled_call_closes_the_model_s_stream(pleat, model):
    model.script(Say("Hi", fault="stall"))
    call = chat(pleat)
    await first_delta(call)
    call.cancel()
    await eventually(lambda: model.calls[0].closed)


async def test_a_call_cancelled_before_the_model_answers_closes_it_too(pleat, model):
    gate = Gate()
    model.script(Say("[]", gate=gate))
    call = pleat.distill.Distill(DistillRequest(prompt="List facts.", model="m"))
    await gate.reached()
    call.cancel()
    await eventually(lambda: model.calls[0].closed)


async def test_an_expired_deadline_closes_the_model_s_stream(pleat, model):
    model.script(Say("Hi", fault="stall"))
    assert (await failure_of(chat(pleat, timeout=2))).code() == grpc.StatusCode.DEADLINE_EXCEEDED
    await eventually(lambda: model.calls[0].closed)


async def test_a_slow_reader_holds_the_model_back_instead_of_growing_memory(pleat, model):
    model.script(Say(["x" * 50_000] * 6000))  # 300 MB
    process = psutil.Process(pleat.process.pid)
    before = process.memory_info().rss
    call = chat(pleat)
    await first_delta(call)
    sent = -1
    while sent < (sent := await pleat.metric("grpc_server_msg_sent_total")):  # noqa: ASYNC110
        await asyncio.sleep(0.5)
    assert not model.calls[0].closed
    assert process.memory_info().rss - before < 60 << 20
    call.cancel()
    await eventually(lambda: model.calls[0].closed)


@pytest.mark.parametrize(
    "fault", ["reset", "garbage", "end", "stall", Refuse(500, "Out of memory")]
)
async def test_a_stream_that_breaks_after_text_is_interrupted_and_not_repeated(pleat, model, fault):
    model.default = Say("Hi", fault=fault)
    call = chat(pleat, "stalls" if fault == "stall" else "m")
    assert await first_delta(call) == "Hi"
    assert await reason_of(call.read()) == "STREAM_INTERRUPTED"
    assert len(model.calls) == 1


async def test_a_server_that_hangs_is_unavailable(pleat, model):
    model.default = Say(gate=Gate())
    assert await reason_of(chat(pleat, "hangs")) == "MODEL_UNAVAILABLE"
    await eventually(lambda: all(call.closed for call in model.calls))


async def test_faults_before_the_first_token_are_retried(pleat, model):
    model.script(Say(fault="reset"), Refuse(503, "Loading"), "Hi")
    texts = [each.delta.text async for each in chat(pleat)]
    assert ("".join(texts), len(model.calls)) == ("Hi", 3)


async def test_a_server_that_only_sends_garbage_is_unavailable(pleat, model):
    model.default = Raw(b"\x00\xff<html>" * 100)
    assert await reason_of(chat(pleat)) == "MODEL_UNAVAILABLE"
    assert len(model.calls) == 3


async def test_an_echoed_key_reaches_no_error_log_or_metric(pleat, model):
    echo = f"Incorrect key: {KEY}"
    steps = [
        Refuse(401, echo),
        Refuse(400, echo),
        Refuse(429, echo),
        Say("Hi", fault=Refuse(500, echo)),
    ]
    model.script(*steps)
    errors = [await failure_of(chat(pleat)) for _ in steps]
    assert model.calls[0].headers["Authorization"] == f"Bearer {KEY}"
    assert [error_reason(error) for error in errors] == [
        "MODEL_AUTH",
        "MODEL_REJECTED",
        "RATE_LIMITED",
        "STREAM_INTERRUPTED",
    ]
    everything = f"{errors} {pleat.log.read_text()} {await pleat.metrics()}"
    assert KEY[4:12] not in everything
    assert "Hello" not in pleat.log.read_text()


async def test_a_thousand_streams_are_open_at_once(pleat, model):
    model.default = Say("Hi", fault="stall")
    calls = [chat(pleat) for _ in range(1000)]
    assert await asyncio.gather(*map(first_delta, calls)) == ["Hi"] * 1000
    assert await pleat.metric("pleat_open_calls") == 1000
    for call in calls:
        call.cancel()
    await eventually(lambda: all(call.closed for call in model.calls))
