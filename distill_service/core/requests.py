"""Checks of what callers and reviewers send."""

from collections.abc import Sequence
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from google.protobuf.timestamp_pb2 import Timestamp

from distill_service.core.keys import normalised
from distill_service.distiller import DEFAULT_MAX_PROPOSALS, MAX_NAME, MAX_VALUE
from pleat.config.limits import MAX_ID_BYTES
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import invalid
from pleat.text.secrets import Redactor, redact

_TARGETS = "must be a fact_id, a proposal_id, a conversation_id, whole_user or whole_tenant"
MAX_PROPOSALS = 1000
MAX_NEW_FACTS = 100_000
MAX_INSTRUCTIONS, MAX_QUERY, MAX_REVIEWER, MAX_NOTE = 10_000, 10_000, 256, 2000  # Code points.


def cap_of(request: pb.DistillRequest | pb.ProposeRequest) -> int:
    cap = request.max_proposals if request.HasField("max_proposals") else DEFAULT_MAX_PROPOSALS
    if not 0 <= cap <= MAX_PROPOSALS:
        raise invalid("max_proposals", f"must be from 0 to {MAX_PROPOSALS}")
    return cap


def check_distill(request: pb.DistillRequest) -> None:
    if not request.prompt or request.prompt.isspace():
        raise invalid("prompt", "must be set")
    if request.message_count < 0:
        raise invalid("message_count", "must not be negative")


def check_propose(request: pb.ProposeRequest) -> None:
    _check_text("instructions", request.instructions, MAX_INSTRUCTIONS)
    _check_time("at", request.at)


def local_time(request: pb.ProposeRequest, now: datetime) -> datetime:
    """Return when the conversation took place, on the user's clock."""
    at = request.at.ToDatetime(UTC) if request.HasField("at") else now
    try:
        return at.astimezone(ZoneInfo(request.time_zone) if request.time_zone else UTC)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise invalid("time_zone", "must be an IANA name, such as America/Los_Angeles") from None
    except OverflowError:
        raise invalid("at", "must be a time in the years 1 to 9999") from None


def check_list(request: pb.ListProposalsRequest) -> None:
    if request.status not in pb.ProposalStatus.values():
        raise invalid("status", "is not a ProposalStatus")


def check_list_facts(request: pb.ListFactsRequest) -> None:
    _check_text("query", request.query, MAX_QUERY)


def check_resolve(request: pb.ResolveProposalRequest) -> None:
    """Check the request, and redact the reviewer's name and note in place."""
    if not request.decision or request.decision not in pb.Decision.values():
        raise invalid("decision", "must be APPROVE, REJECT, DISMISS or REOPEN")
    request.reviewer = _free_text("reviewer", request.reviewer, MAX_REVIEWER)
    request.note = _free_text("note", request.note, MAX_NOTE)
    edited = request.HasField("edited_value")
    if request.decision != pb.DECISION_APPROVE and (edited or request.keep_both):
        raise invalid("edited_value" if edited else "keep_both", "goes only with an approval")
    if edited:
        _check_filled("edited_value", request.edited_value, MAX_VALUE)


def check_add(request: pb.AddFactsRequest) -> tuple[Sequence[pb.NewFact], list[int]]:
    """Return the facts to store, and the indexes of those that hold a secret."""
    if len(request.facts) > MAX_NEW_FACTS:
        raise invalid("facts", f"has {len(request.facts)}, over the limit of {MAX_NEW_FACTS}")
    request.reviewer = _free_text("reviewer", request.reviewer, MAX_REVIEWER)
    kept, withheld = [], []
    for index, fact in enumerate(request.facts):
        _check_filled(f"facts[{index}].name", fact.name, MAX_NAME)
        _check_filled(f"facts[{index}].value", fact.value, MAX_VALUE)
        _check_time(f"facts[{index}].expires_at", fact.expires_at)
        _check_time(f"facts[{index}].said_at", fact.said_at)
        if _is_secret(fact.name, fact.value):
            withheld.append(index)
        else:
            kept.append(fact)
    return kept, withheld


def check_update(request: pb.UpdateFactRequest) -> None:
    request.reviewer = _free_text("reviewer", request.reviewer, MAX_REVIEWER)
    _check_time("expires_at", request.expires_at)
    if request.never_expires and request.HasField("expires_at"):
        raise invalid("never_expires", "does not go with expires_at")
    if request.HasField("value"):
        _check_filled("value", request.value, MAX_VALUE)
    elif not request.never_expires and not request.HasField("expires_at"):
        raise invalid("value", "must be set, unless expires_at or never_expires is")


def check_forget(request: pb.ForgetRequest) -> None:
    if not (target := request.WhichOneof("target")) or not getattr(request, target):
        raise invalid("target", _TARGETS)
    _check_text("proposal_id", request.proposal_id, MAX_ID_BYTES)


def check_no_secret(field: str, name: str, value: str) -> None:
    if _is_secret(name, value):
        raise invalid(field, "holds a secret, which is never stored")


def _is_secret(name: str, value: str) -> bool:
    return Redactor().holds_secret(f"{name}: {value}")


def _free_text(field: str, text: str, limit: int) -> str:
    _check_text(field, text, limit)
    return redact(text)


def _check_filled(field: str, text: str, limit: int) -> None:
    _check_text(field, text, limit)
    if not normalised(text):
        raise invalid(field, "must not be blank")


def _check_time(field: str, time: Timestamp) -> None:
    try:
        time.ToDatetime()
    except (ValueError, OverflowError):
        raise invalid(field, "must be a time in the years 1 to 9999") from None


def _check_text(field: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise invalid(field, f"is over the limit of {limit} characters")
    if "\0" in text:
        raise invalid(field, "must not hold a NUL character")
