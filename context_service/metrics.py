"""The context service's series and log lines. A fit's come from the report that its caller gets."""

from collections.abc import Mapping
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter

from pleat.context.v1 import context_pb2 as context
from pleat.logs import log
from pleat.models.interface import RejectionKind

Trigger = Literal["background", "needed", "refusal", "manual"]
FoldResult = Literal["success", "failure", "no_summary", "discarded", "suppressed"]
_OUTCOMES = ("unchanged", "shortened", "summary_reused", "folded", "dropped", "failed")
_OF_SIZE = (RejectionKind.CONTEXT_FULL, RejectionKind.OUTPUT_LIMIT, RejectionKind.PAYLOAD_TOO_LARGE)


class Metrics:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"pleat_context_{name}", meaning, labels, registry=registry)

        fits = counter("fits", "Fit and Chat calls, by how they were fitted.", "outcome")
        folds = counter("folds", "Summaries attempted.", "trigger", "result")
        rejections = counter("rejections", "Rejections of a request's size.", "kind")
        self._fits = {outcome: fits.labels(outcome) for outcome in _OUTCOMES}
        self._folds = {
            (t, r): folds.labels(t, r) for t in get_args(Trigger) for r in get_args(FoldResult)
        }
        self._rejections = {kind: rejections.labels(kind.value) for kind in _OF_SIZE}
        self._dropped = counter("dropped_messages", "Messages left out of a prompt unsummarised.")
        self._recalled = counter("recalled", "Messages from which text was recalled, on each turn.")
        self.truncations = counter("truncations", "Prompts that a server read only part of.")

    def fit(self, report: context.FitReport, model: str, labels: Mapping[str, str]) -> None:
        outcome = _outcome(report)
        self._fits[outcome].inc()
        if outcome == "unchanged" and report.attempts == 1:
            return
        self._dropped.inc(len(report.dropped))
        self._recalled.inc(len(report.recalled))
        source = context.WindowSource.Name(report.window_source)
        log.info(
            "fit",
            outcome=outcome,
            model=model,
            window=report.window,
            window_source=source.removeprefix("WINDOW_SOURCE_").lower(),
            tokens_before=report.tokens_before,
            tokens_after=report.tokens_after,
            shortened=len(report.shortened),
            dropped=len(report.dropped),
            recalled=len(report.recalled),
            facts_left_out=len(report.facts_left_out),
            attempts=report.attempts,
            **labels,
        )

    def failed_fit(self) -> None:
        self._fits["failed"].inc()

    def fold(self, trigger: Trigger, result: FoldResult, labels: Mapping[str, str]) -> None:
        self._folds[trigger, result].inc()
        log.info("fold", trigger=trigger, result=result, **labels)

    def rejection(self, kind: RejectionKind) -> None:
        if kind in self._rejections:
            self._rejections[kind].inc()


def _outcome(report: context.FitReport) -> str:
    """Name the highest rung that the fit stood on."""
    if report.dropped:
        return "dropped"
    if report.HasField("summary"):
        return "folded" if report.folded else "summary_reused"
    cut_excerpts = any(fate != context.EXCERPT_FATE_WHOLE for fate in report.excerpts)
    return "shortened" if report.shortened or report.facts_left_out or cut_excerpts else "unchanged"
