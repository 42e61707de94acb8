"""RPC metrics, with the names and labels of go-grpc-prometheus, which stock dashboards expect."""

import grpc
from google.protobuf.descriptor import MethodDescriptor
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from pleat.errors import Reason

_LABELS = ("grpc_type", "grpc_service", "grpc_method")
_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120)
_GO_NAMES = {code.name: code.name.title().replace("_", "") for code in grpc.StatusCode} | {
    "OK": "OK",
    "CANCELLED": "Canceled",
}
_STATUSES = ["OK", "CANCELLED", "DEADLINE_EXCEEDED", *(reason.status for reason in Reason)]


class RpcMetrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(name, meaning, labels, registry=registry)

        self.started = counter("grpc_server_started", "Calls started.", *_LABELS)
        self.handled = counter("grpc_server_handled", "Calls ended.", *_LABELS, "grpc_code")
        self.received = counter("grpc_server_msg_received", "Messages received.", *_LABELS)
        self.sent = counter("grpc_server_msg_sent", "Messages of ended calls.", *_LABELS)
        self.seconds = Histogram(
            "grpc_server_handling_seconds",
            "How long calls took, to the end of a stream.",
            _LABELS,
            buckets=_BUCKETS,
            registry=registry,
        )
        self.errors = counter("pleat_errors", "Failed calls, by reason.", "grpc_service", "reason")
        self.open_calls = Gauge("pleat_open_calls", "Calls that are open.", registry=registry)
        self.bytes_in_flight = Gauge(
            "pleat_bytes_in_flight", "The request bytes of the open calls.", registry=registry
        )


class MethodMetrics:
    """One method's series, found once: `labels()` costs more than counting does."""

    def __init__(self, metrics: RpcMetrics, method: MethodDescriptor) -> None:
        service = method.containing_service.full_name
        labels = ("server_stream" if method.server_streaming else "unary", service, method.name)
        self.started = metrics.started.labels(*labels)
        self.received = metrics.received.labels(*labels)
        self._sent = metrics.sent.labels(*labels)
        self._seconds = metrics.seconds.labels(*labels)
        self._handled = {
            name: metrics.handled.labels(*labels, _GO_NAMES[name]) for name in _STATUSES
        }
        self._errors = {reason: metrics.errors.labels(service, reason) for reason in Reason}

    def ended(self, status: str, reason: Reason | None, seconds: float, sent: int) -> None:
        self._sent.inc(sent)
        self._handled[status].inc()
        self._seconds.observe(seconds)
        if reason:
            self._errors[reason].inc()
