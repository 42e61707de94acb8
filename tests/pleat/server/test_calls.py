import asyncio

import grpc
import pytest
from google.rpc.error_details_pb2 import RetryInfo

from pleat.context.v1 import context_pb2 as pb
from pleat.errors import PleatError, Reason
from tests.support.event_loop import eventually
from tests.support.services import error_reason, error_status, failure_of, reason_of, sample


@pytest.fixture(params=["client", "embedded"])
def client_of(request):
    """Picks the client that uses gRPC, or the one in the server's process."""
    return lambda running: getattr(running, request.param)


def fit(**conversation):
    return pb.FitRequest(prompt={"conversation": conversation})


async def test_every_reason_arrives_with_its_status(runtime):
    pleat = await runtime()
    for reason in Reason:
        pleat.servicer.error = PleatError(reason, "请重试 " * 400)
        error = await failure_of(pleat.context.Fit(fit()))
        assert (error.code().name, error_reason(error)) == (reason.status, reason)
        assert error.details() == error_status(error).message == pleat.servicer.error.message


@pytest.mark.parametrize(("given", "sent"), [(1.5, 1500), (-1, 0), (float("inf"), 10**11)])
async def test_a_time_to_retry_arrives_even_in_mid_stream(runtime, given, sent):
    pleat = await runtime()
    pleat.servicer.error = PleatError(Reason.RATE_LIMITED, "Wait.", retry_after=given)
    pleat.servicer.release.set()
    error = await failure_of(pleat.context.Chat(pb.ChatRequest()))
    retry = RetryInfo.FromString(error_status(error).details[1].value)
    assert retry.retry_delay.ToMilliseconds() == sent


@pytest.mark.parametrize("kind", [ValueError, BaseException])
async def test_an_unexpected_exception_is_internal_and_says_nothing(runtime, client_of, logs, kind):
    pleat = await runtime()
    pleat.servicer.error = kind("private words")
    with pytest.raises(PleatError) as caught:
        await client_of(pleat).call(fit())
    assert caught.value.reason is Reason.INTERNAL
    assert logs("call")[0]["exception"][0]["type"] == kind.__name__
    assert "private" not in caught.value.message + str(logs())


async def test_a_call_logs_one_line_of_ids(runtime, client_of, logs):
    client = client_of(await runtime()).using(request_id="r-1")
    await client.call(
        fit(scope={"tenant": "acme", "user": "u1"}, id="c1", messages=[{"content": "private"}])
    )
    (line,) = logs()
    assert line.pop("ms") > 0
    assert line.pop("at").endswith("Z")
    assert line == {
        "event": "call",
        "level": "info",
        "method": "pleat.context.v1.ContextService/Fit",
        "status": "OK",
        "tenant": "acme",
        "user": "u1",
        "conversation_id": "c1",
        "request_id": "r-1",
    }


async def test_series_start_at_zero_and_count_calls(runtime):
    pleat = await runtime()
    chat = {
        "grpc_type": "server_stream",
        "grpc_service": "pleat.context.v1.ContextService",
        "grpc_method": "Chat",
    }
    assert await pleat.metric("grpc_server_handled_total", grpc_code="InvalidArgument", **chat) == 0
    pleat.servicer.release.set()
    assert len([each async for each in pleat.context.Chat(pb.ChatRequest())]) == 2
    metrics = await pleat.metrics()
    assert sample(metrics, "grpc_server_handled_total", grpc_code="OK", **chat) == 1
    assert sample(metrics, "grpc_server_handling_seconds_count", **chat) == 1
    assert sample(metrics, "grpc_server_msg_sent_total", **chat) == 2
    assert sample(metrics, "pleat_errors_total") == sample(metrics, "pleat_open_calls") == 0


@pytest.mark.parametrize(("deadline", "code"), [(None, "Canceled"), (1, "DeadlineExceeded")])
async def test_a_stream_is_closed_when_its_caller_leaves(runtime, deadline, code):
    pleat = await runtime()
    call = pleat.context.Chat(pb.ChatRequest(), timeout=deadline)
    await call.read()
    if not deadline:
        call.cancel()
    await eventually(lambda: pleat.metric("grpc_server_handled_total", grpc_code=code))
    assert pleat.servicer.streams == 0


@pytest.mark.parametrize(
    ("conversation", "field"),
    [
        ({"scope": {"tenant": "é" * 257}}, "prompt.conversation.scope.tenant"),
        ({"scope": {"user": "a\0b"}}, "prompt.conversation.scope.user"),
        ({"id": "x" * 513}, "prompt.conversation.id"),
        ({"messages": [{}] * 4}, "prompt.conversation.messages"),
    ],
)
async def test_a_field_past_its_limit_is_named(runtime, conversation, field):
    pleat = await runtime(limits={"max_messages": 3})
    await pleat.context.Fit(fit(id="x" * 512, messages=[{}] * 3))
    error = await failure_of(pleat.context.Fit(fit(**conversation)))
    assert error_reason(error) == "INVALID_REQUEST"
    assert error.details().startswith(f"{field} ")


async def test_bytes_that_are_no_request_are_invalid(runtime):
    channel = (await runtime()).channels["context"]
    call = channel.unary_unary("/pleat.context.v1.ContextService/Fit")
    assert await reason_of(call(b"\xff\xff")) == "INVALID_REQUEST"


async def test_a_large_request_passes_and_one_past_the_limit_is_refused(runtime):
    pleat = await runtime(limits={"max_request_bytes": 6 << 20})
    assert (await pleat.context.Fit(fit(messages=[{"content": "x" * (5 << 20)}]))).messages
    error = await failure_of(pleat.context.Fit(fit(messages=[{"content": "x" * (7 << 20)}])))
    assert error_reason(error) == "INVALID_REQUEST"
    assert "limits.max_request_bytes" in error.details()
    error = await failure_of(pleat.context.Fit(fit(messages=[{"content": "x" * (13 << 20)}])))
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


async def test_calls_past_the_limit_are_refused_until_one_ends(runtime):
    pleat = await runtime(limits={"max_calls": 1})
    call = pleat.context.Chat(pb.ChatRequest())
    await call.read()
    assert await reason_of(pleat.context.Fit(fit())) == "OVERLOADED"
    pleat.servicer.release.set()
    await call.read()
    await call.code()
    await pleat.context.Fit(fit())


async def test_large_requests_past_the_bytes_in_flight_are_rejected(runtime, client_of):
    pleat = await runtime(limits={"max_bytes_in_flight": 100_000})
    client, large = client_of(pleat), fit(messages=[{"content": "x" * 60_000}])
    held = client.stream(pb.ChatRequest(prompt=large.prompt))
    await anext(held)
    with pytest.raises(PleatError, match="max_bytes_in_flight") as caught:
        await client.call(large)
    assert (caught.value.reason, caught.value.retry_after) == (Reason.OVERLOADED, 1)
    await client.call(fit(messages=[{"content": "x" * 10_000}]))
    await held.aclose()
    await eventually(lambda: pleat.metric("grpc_server_handled_total", grpc_code="Canceled"))
    assert await pleat.metric("pleat_bytes_in_flight") == pleat.servicer.streams == 0
    await client.call(large)


@pytest.mark.parametrize(
    ("announced", "reason"), [("60000", "OVERLOADED"), ("999999999999", "INVALID_REQUEST")]
)
async def test_an_announced_size_is_rejected_before_the_upload(runtime, announced, reason):
    pleat = await runtime(limits={"max_bytes_in_flight": 100_000})
    held = pleat.context.Chat(
        pb.ChatRequest(params_json="x" * 60_000), metadata=[("x-request-bytes", "1")]
    )
    await held.read()
    assert await pleat.metric("pleat_bytes_in_flight") > 60_000  # Understating gains nothing.
    upload = pleat.channels["context"].stream_unary("/pleat.context.v1.ContextService/Fit")
    assert await reason_of(upload(metadata=[("x-request-bytes", announced)])) == reason


async def test_the_client_announces_a_request_that_grpc_would_reject_unexplained(runtime):
    pleat = await runtime(limits={"max_request_bytes": 2000})
    with pytest.raises(PleatError, match=r"limits\.max_request_bytes"):
        await pleat.client.call(fit(messages=[{"content": "x" * (2 << 20)}]))


@pytest.mark.parametrize("error", [None, PleatError(Reason.NOT_FOUND, "No.")])
async def test_the_request_id_is_echoed(runtime, error):
    pleat = await runtime()
    pleat.servicer.error = error
    call = pleat.context.Fit(fit(), metadata=[("x-request-id", "r-1")])
    assert (await call.trailing_metadata())["x-request-id"] == "r-1"


@pytest.mark.parametrize("message", ["", " spaced \n", "100% \0 请"])
async def test_the_client_raises_the_error_that_the_service_raised(runtime, client_of, message):
    pleat = await runtime()
    pleat.servicer.error = PleatError(Reason.CONTEXT_FULL, message)
    with pytest.raises(PleatError) as caught:
        await client_of(pleat).call(fit())
    assert caught.value.reason is Reason.CONTEXT_FULL
    assert not message or caught.value.message == message


async def test_no_call_of_a_burst_is_cancelled(runtime):
    pleat = await runtime()
    assert len(await asyncio.gather(*(pleat.context.Fit(fit()) for _ in range(3500)))) == 3500
