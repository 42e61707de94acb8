"""OpenTelemetry traces: one span a call, inside the caller's trace. Imported only when on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from pleat.logs import Line

# The statuses that OpenTelemetry's conventions count as the server's failure.
_FAILURES = {"DEADLINE_EXCEEDED", "INTERNAL", "UNAVAILABLE"}


class Tracing:
    """Has a provider of its own and sets no current span, so a host's tracing is left alone."""

    def __init__(self, endpoint: str) -> None:
        resource = Resource.create({"service.name": "pleat"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        exporter = OTLPSpanExporter(endpoint.rstrip("/") + "/v1/traces", timeout=3)
        self._provider.add_span_processor(BatchSpanProcessor(exporter))
        self._tracer = self._provider.get_tracer("pleat")
        self._propagator = TraceContextTextMapPropagator()

    def span(self, method: str, metadata: Mapping[str, Any]) -> "CallSpan":
        parent = self._propagator.extract(metadata)
        attributes = {"rpc.system.name": "grpc", "rpc.method": method}
        return CallSpan(self._tracer.start_span(method, parent, trace.SpanKind.SERVER, attributes))

    def close(self) -> None:
        self._provider.shutdown()


@dataclass(frozen=True, slots=True)
class CallSpan:
    _span: trace.Span

    def link(self, line: Line) -> None:
        """Make a log line an event of the span, and give the line the trace's id."""
        if self._span.is_recording():
            plain = {key: each for key, each in line.items() if isinstance(each, str | int | float)}
            self._span.add_event(str(plain.pop("event")), plain)
        line["trace_id"] = trace.format_trace_id(self._span.get_span_context().trace_id)

    def end(self, status: str) -> None:
        self._span.set_attribute("rpc.response.status_code", status)
        if status in _FAILURES:
            self._span.set_status(trace.StatusCode.ERROR)
        self._span.end()
