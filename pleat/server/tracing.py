"""OpenTelemetry traces: one span a call, inside the caller's trace. Imported only when on."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from structlog.typing import EventDict

# The statuses that OpenTelemetry's conventions count as the server's failure.
_FAILURES = {"DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE"}


class Tracing:
    def __init__(self, endpoint: str) -> None:
        resource = Resource.create({"service.name": "pleat"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(endpoint.rstrip("/") + "/v1/traces", timeout=3)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("pleat")
        self._propagator = TraceContextTextMapPropagator()

    def span(self, method: str, metadata: Mapping[str, Any]) -> AbstractContextManager[object]:
        return self._tracer.start_as_current_span(
            method,
            self._propagator.extract(metadata),
            trace.SpanKind.SERVER,
            {"rpc.system.name": "grpc", "rpc.method": method},
            record_exception=False,  # Both would export the exception's message.
            set_status_on_exception=False,
        )

    def ended(self, status: str) -> None:
        span = trace.get_current_span()
        span.set_attribute("rpc.response.status_code", status)
        if status in _FAILURES:
            span.set_status(trace.StatusCode.ERROR)

    def close(self) -> None:
        self._provider.shutdown()


def link_log(_logger: object, _level: str, event: EventDict) -> EventDict:
    """Make each log line of a call an event of its span, and give the line the trace's id."""
    span = trace.get_current_span()
    if span.is_recording():
        plain = {key: value for key, value in event.items() if isinstance(value, str | int | float)}
        span.add_event(str(plain.pop("event")), plain)
    if (context := span.get_span_context()).is_valid:
        event["trace_id"] = trace.format_trace_id(context.trace_id)
    return event
