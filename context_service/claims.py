"""Who may fold a conversation now. Each function changes a record inside its transaction."""

import secrets
import time

from msgspec.structs import replace

from context_service.ladder import Fold
from context_service.record import KEPT, Claim, Record, Summary
from context_service.store import Superseded
from context_service.transcript import Transcript
from pleat.errors import Reason

LEASE = 15.0  # Seconds for which a killed process blocks a conversation's folds.
_BACK_OFF = (0, 5, 15, 60, 300)  # Seconds, by failures in a row.


def is_running(claim: Claim | None) -> bool:
    return claim is not None and not claim.error and claim.until > time.time()


def take(record: Record, transcript: Transcript, fold: Fold, *, manual: bool) -> Claim | None:
    """None when another fold is running, or has just done the work. A manual one takes over."""
    other = record.claim(transcript)
    if other and is_running(other) and (other.manual or not manual):
        return None
    best = record.ready(transcript) or record.summary(transcript)
    if not manual and (best and best.at) != (fold.previous and fold.previous.at):
        return None
    claim = Claim(
        id=secrets.token_hex(8),
        covers=fold.covers,
        digest=transcript.digest(fold.covers),
        until=time.time() + LEASE,
        manual=manual,
        failures=other.failures if other else 0,
    )
    others = [c for c in record.claims if c is not other]
    idle = [c for c in others if not is_running(c)][-KEPT:]
    record.claims = [*idle, *filter(is_running, others), claim]
    return claim


def release(claim: Claim, record: Record) -> None:
    others = [c for c in record.claims if c.id != claim.id]
    if len(others) == len(record.claims):
        raise Superseded
    record.claims = others


def renew(claim: Claim, record: Record) -> None:
    release(claim, record)
    record.claims.append(replace(claim, until=time.time() + LEASE))


def fail(claim: Claim, reason: Reason, record: Record) -> None:
    release(claim, record)
    until = time.time() + _BACK_OFF[min(claim.failures, len(_BACK_OFF) - 1)]
    record.claims.append(replace(claim, until=until, failures=claim.failures + 1, error=reason))


def finish(claim: Claim, fold: Fold, summary: Summary, record: Record) -> None:
    """Store the summary. It takes on the unreported costs of the one that it builds on."""
    release(claim, record)
    if fold.previous and summary.ready:
        summary = replace(summary, costs=record.take_costs(fold.previous) + summary.costs)
    record.keep_summary(summary)
