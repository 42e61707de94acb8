"""The context service's series. What a fit counts comes from the report that its caller gets."""

from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter

from pleat.context.v1 import context_pb2 as context
from pleat.models.interface import RejectionKind

Trigger = Literal["background", "needed", "refusal", "manual"]
_OUTCOMES = ("unchanged", "shortened", "summary_reused", "folded", "dropped", "failed")
_RESULTS = ("success", "failure", "discarded", "suppressed")
REJECTION_KINDS = {
    RejectionKind.CONTEXT_FULL: context.REJECTION_KIND_CONTEXT_FULL,
    RejectionKind.OUTPUT_LIMIT: context.REJECTION_KIND_OUTPUT_LIMIT,
    RejectionKind.PAYLOAD_TOO_LARGE: context.REJECTION_KIND_PAYLOAD_TOO_LARGE,
}


def outcome_of(report: context.FitReport) -> str:
    """The highest rung that the fit stood on."""
    if report.dropped:
        return "dropped"
    if report.HasField("summary"):
        return "folded" if report.folded else "summary_reused"
    cut_excerpts = any(fate != context.EXCERPT_FATE_WHOLE for fate in report.excerpts)
    return "shortened" if report.shortened or cut_excerpts else "unchanged"


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"pleat_context_{name}", meaning, labels, registry=registry)

        fits = counter("fits", "Fit and Chat calls, by how they were fitted.", "outcome")
        folds = counter("folds", "Summaries attempted.", "trigger", "result")
        rejections = counter("rejections", "Refusals of a request's size.", "kind")
        self._fits = {outcome: fits.labels(outcome) for outcome in _OUTCOMES}
        self._folds = {(t, r): folds.labels(t, r) for t in get_args(Trigger) for r in _RESULTS}
        self._rejections = {kind: rejections.labels(kind.value) for kind in REJECTION_KINDS}
        self._dropped = counter("dropped_messages", "Messages left out of a prompt unsummarised.")
        self._truncations = counter("truncations", "Prompts that a server read only part of.")

    def fit(self, report: context.FitReport) -> None:
        self._fits[outcome_of(report)].inc()
        if report.dropped:
            self._dropped.inc(len(report.dropped))

    def failed_fit(self) -> None:
        self._fits["failed"].inc()

    def fold(self, trigger: Trigger, result: str) -> None:
        self._folds[trigger, result].inc()

    def rejection(self, kind: RejectionKind) -> None:
        self._rejections[kind].inc()

    def truncation(self) -> None:
        self._truncations.inc()
