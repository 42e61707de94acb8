from aiohttp import test_utils, web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from pleat.context.v1.context_pb2 import ChatRequest
from tests.support.chats import prompt, user

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


async def test_a_call_continues_the_caller_s_trace(spawn, model_server, cleanup):
    exports = []

    async def collect(request):
        exports.append(await request.read())
        return web.Response()

    collector = web.Application()
    collector.router.add_post("/v1/traces", collect)
    collecting = await cleanup.enter_async_context(test_utils.TestServer(collector))
    pleat = await spawn(
        "context",
        models={"m": model_server.settings()},
        otlp_endpoint=str(collecting.make_url("/")),
    )
    request = ChatRequest(prompt=prompt([user("Private words")]))
    call = pleat.context.Chat(request, metadata=[("traceparent", f"00-{TRACE}-{PARENT}-01")])
    assert [each async for each in call][-1].HasField("done")
    await pleat.stop()

    (export,) = exports
    (span,) = ExportTraceServiceRequest.FromString(export).resource_spans[0].scope_spans[0].spans
    assert span.name == "pleat.context.v1.ContextService/Chat"
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert {"model_usage", "call"} <= {event.name for event in span.events}
    assert pleat.logs("call")[0]["trace_id"] == TRACE
    assert b"Private" not in export
