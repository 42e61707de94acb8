"""The distill service's series. No label holds a tenant, a user or text."""

from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge

from distill_service.distiller import DROP_REASONS
from distill_service.extract import CAUSES
from distill_service.ledger.tables import now
from distill_service.record import CHECK_RESULTS, WITHHELD_REASONS, Record
from pleat.distill.v1 import distill_pb2 as pb

_MAX_MODELS = 32  # With no models in the settings, requests choose the names.
_DECISIONS = {
    pb.PROPOSAL_STATUS_APPROVED: "approve",
    pb.PROPOSAL_STATUS_REJECTED: "reject",
    pb.PROPOSAL_STATUS_DISMISSED: "dismiss",
    pb.PROPOSAL_STATUS_PENDING: "reopen",
}


class Metrics:
    def __init__(self, registry: CollectorRegistry, models: Iterable[str]) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"pleat_distill_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"pleat_distill_{name}", meaning, registry=registry)

        self._models = set(models)
        self._dropped = counter("dropped", "Items that the filter dropped.", "reason")
        self._withheld = counter("withheld", "Items that a later stage withheld.", "reason")
        self._answers = counter("usable_answers", "Answers that were a JSON array.")
        self._unusable = counter("unusable_answers", "Answers that could not be read.", "cause")
        self._checks = counter("checks", "Proposals, by what their check found.", "result")
        self._proposals = counter("proposals", "Those that Distill gave or Propose stored.")
        self._decisions = counter("decisions", "Decisions of reviewers.", "decision")
        self._by_model = counter(
            "model_decisions", "Decisions, by the model that proposed.", "model", "decision"
        )
        self._stale = counter("stale", "Approvals that found the fact changed.")
        self.expired = counter("expired", "Undecided proposals that retention deleted.")
        self._size = gauge("queue_size", "Pending and stale proposals, on all replicas.")
        self._oldest: int | None = None
        gauge("queue_age_seconds", "How long the oldest of them has waited.").set_function(
            lambda: (now() - self._oldest) / 1e6 if self._oldest else 0
        )
        for series, values in (
            (self._dropped, DROP_REASONS),
            (self._withheld, WITHHELD_REASONS),
            (self._unusable, CAUSES),
            (self._checks, CHECK_RESULTS),
            (self._decisions, _DECISIONS.values()),
        ):
            for value in values:
                series.labels(value)
        for model in self._models:
            for decision in _DECISIONS.values():
                self._by_model.labels(model, decision)

    def called(self, record: Record) -> None:
        self._answers.inc(record.answers)
        self._proposals.inc(record.proposed)
        for series, counts in (
            (self._dropped, record.dropped),
            (self._withheld, record.withheld),
            (self._unusable, record.unusable),
            (self._checks, record.checks),
        ):
            for label, count in counts.items():
                series.labels(label).inc(count)

    def resolved(self, proposal: pb.Proposal) -> None:
        if decision := _DECISIONS.get(proposal.status):
            self._decisions.labels(decision).inc()
            if len(self._models) < _MAX_MODELS:
                self._models.add(proposal.model)
            model = proposal.model if proposal.model in self._models else "other"
            self._by_model.labels(model, decision).inc()
        else:
            self._stale.inc()

    def queue(self, size: int, oldest: int | None) -> None:
        self._size.set(size)
        self._oldest = oldest
