"""Checks of what callers and reviewers send."""

from distill_service.distiller import DEFAULT_MAX_PROPOSALS, MAX_VALUE
from distill_service.wording import plain
from pleat.distill.v1 import distill_pb2 as pb
from pleat.errors import invalid

MAX_PROPOSALS = 1000
MAX_INSTRUCTIONS, MAX_REVIEWER, MAX_NOTE = 10_000, 256, 2000  # Code points.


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
    try:
        request.at.ToDatetime()
    except (ValueError, OverflowError):
        raise invalid("at", "must be a time in the years 1 to 9999") from None


def check_list(request: pb.ListProposalsRequest) -> None:
    if request.status not in pb.ProposalStatus.values():
        raise invalid("status", "is not a ProposalStatus")


def check_resolve(request: pb.ResolveProposalRequest) -> None:
    if not request.decision or request.decision not in pb.Decision.values():
        raise invalid("decision", "must be APPROVE, REJECT, DISMISS or REOPEN")
    _check_text("reviewer", request.reviewer, MAX_REVIEWER)
    _check_text("note", request.note, MAX_NOTE)
    _check_text("edited_value", request.edited_value, MAX_VALUE)
    edited = request.HasField("edited_value")
    if request.decision != pb.DECISION_APPROVE and (edited or request.keep_both):
        raise invalid("edited_value" if edited else "keep_both", "goes only with an approval")
    if edited and not plain(request.edited_value):
        raise invalid("edited_value", "must not be blank")


def check_forget(request: pb.ForgetRequest) -> None:
    if not (target := request.WhichOneof("target")) or not getattr(request, target):
        raise invalid("target", "must be a fact_id, a conversation_id, whole_user or whole_tenant")


def _check_text(field: str, text: str, limit: int) -> None:
    if len(text) > limit:
        raise invalid(field, f"is over the limit of {limit} characters")
    if "\0" in text:
        raise invalid(field, "must not hold a NUL character")
