import asyncio

import aiohttp
import grpc
import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_reflection.v1alpha.reflection_pb2 import ServerReflectionRequest
from grpc_reflection.v1alpha.reflection_pb2_grpc import ServerReflectionStub

from pleat.context.v1 import context_pb2 as pb
from pleat.errors import StartError
from tests.support.event_loop import eventually
from tests.support.services import failure_of

SERVICE = "pleat.context.v1.ContextService"


async def healthz(pleat):
    async with aiohttp.request("GET", f"http://{pleat.addresses['metrics']}/healthz") as reply:
        return reply.status


async def test_reflection_lists_and_describes_the_service(runtime):
    stub = ServerReflectionStub((await runtime()).channels["context"])
    questions = [
        ServerReflectionRequest(list_services=""),
        ServerReflectionRequest(file_containing_symbol=SERVICE),
    ]
    listed, described = [each async for each in stub.ServerReflectionInfo(iter(questions))]
    assert SERVICE in [each.name for each in listed.list_services_response.service]
    assert b"FitRequest" in described.file_descriptor_response.file_descriptor_proto[0]


@pytest.mark.parametrize(
    ("option", "name", "setting"),
    [("listen", "context", "context.listen"), ("metrics", "metrics", "metrics_listen")],
)
async def test_a_taken_port_stops_the_start(runtime, option, name, setting):
    taken = (await runtime()).addresses[name]
    with pytest.raises(StartError, match=f"{setting}: cannot listen on {taken}: .* in use"):
        await runtime(**{option: taken})


async def test_draining_says_not_serving_and_waits_for_streams_but_not_watchers(runtime):
    pleat = await runtime(shutdown_seconds=3600)
    watch = HealthStub(pleat.channels["context"]).Watch(HealthCheckRequest(service=SERVICE))
    assert (await watch.read()).status == HealthCheckResponse.SERVING
    assert await healthz(pleat) == 200
    call = pleat.context.Chat(pb.ChatRequest())
    await call.read()

    drained = asyncio.create_task(pleat.server.drain())
    assert (await watch.read()).status == HealthCheckResponse.NOT_SERVING
    assert await healthz(pleat) == 503
    assert not drained.done()
    pleat.servicer.release.set()
    assert (await call.read()).delta.text == "two"
    assert await call.code() == grpc.StatusCode.OK
    await drained


async def test_a_stream_that_outlasts_the_shutdown_is_cut(runtime):
    pleat = await runtime(shutdown_seconds=0.1)
    call = pleat.context.Chat(pb.ChatRequest())
    await call.read()
    await pleat.server.drain()
    assert (await failure_of(call.read())).code() == grpc.StatusCode.UNAVAILABLE


async def test_a_caller_reconnects_to_find_new_replicas_and_its_stream_goes_on(runtime):
    pleat = await runtime(max_connection_seconds=0.2)
    port = int(pleat.addresses["context"].rpartition(":")[2])

    async def connections_after_a_call():
        await pleat.context.Fit(pb.FitRequest())
        return sum(each.raddr[1:] == (port,) for each in psutil.Process().net_connections())

    async def has_reconnected():
        return await connections_after_a_call() > 1

    stream = pleat.context.Chat(pb.ChatRequest())
    await stream.read()
    await eventually(has_reconnected)
    pleat.servicer.release.set()
    assert (await stream.read()).delta.text == "two"
