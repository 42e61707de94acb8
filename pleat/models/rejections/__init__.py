"""Reading what a model server's error says, and what that means for the caller."""

import re
from collections.abc import Iterable
from dataclasses import replace

from pleat.errors import Reason
from pleat.models.interface import Rejected, Rejection, RejectionKind
from pleat.models.rejections.envelope import open_envelope
from pleat.models.rejections.figures import read_sizes
from pleat.models.rejections.kinds import kind_of
from pleat.models.rejections.payloads import read_payload
from pleat.models.rejections.quotations import mentions, texts_of, without_quotations
from pleat.models.rejections.words import plain_words
from pleat.text.secrets import redact

__all__ = ["read_rejection", "rejected", "texts_of"]

_SPAN = r"(\d+(?:\.\d+)?) ?(ms|milli|h|m|s)(?:ours?|in(?:ute)?s?|s?ec(?:ond)?s?)?(?![a-z])"
_WAIT = re.compile(rf"(?:again|retry|wait|resets?)[^\d.]{{0,24}}((?:{_SPAN} ?){{1,3}})")
_SECONDS = {"ms": 0.001, "milli": 0.001, "h": 3600, "m": 60, "s": 1}
_BAD_KEY = re.compile(
    r"(invalid|incorrect|missing|expired|no) \S{0,3}api.?key|api.?key (is )?(not valid|invalid|"
    r"expired|missing)|authentication.?error|unauthenticated"
)


def read_rejection(status: int, body: str, said: Iterable[str] = ()) -> Rejection:
    """Read an error. `said` holds the request's texts, so that no quotation passes as the server's.

    An error inside a stream has status 200, and takes the status that it names.
    """
    envelope = open_envelope(body)
    status = envelope.status if status == 200 and envelope.status else status
    sent = "\0".join(said).lower()
    own = without_quotations(envelope.message, sent)
    # When all of it was in the request too, it may be real or an echo: its numbers are not used.
    echoed = not any(map(str.isalpha, own))
    words = plain_words(envelope.message if echoed else own)
    sizes = read_sizes(words + envelope.figures)
    kind = kind_of(status, words, plain_words(envelope.codes), plain_words(envelope.param), sizes)
    wait = _wait(f"{envelope.message} {envelope.codes}".lower())
    rejection = Rejection(kind, status, envelope.message or envelope.codes, retry_after=wait)
    if kind is RejectionKind.PAYLOAD_TOO_LARGE:
        unit, limit, amount = read_payload(words)
        return replace(rejection, unit=unit, limit=None if echoed else limit, amount=amount)
    if kind is RejectionKind.CONTEXT_FULL and not echoed:
        window, cap = sizes.window or sizes.limit, None
    elif kind is RejectionKind.OUTPUT_LIMIT and not echoed:
        window, cap = sizes.window, sizes.max_output or (None if sizes.window else sizes.limit)
    else:
        return rejection
    doubtful = any(mentions(sent, limit) for limit in (window, cap) if limit)
    return replace(
        rejection, window=window, prompt_tokens=sizes.prompt, max_output=cap, doubtful=doubtful
    )


def rejected(rejection: Rejection) -> Rejected:
    """Build the error that the caller gets: what to do, then the server's own words."""
    reason, advice = _meaning(rejection)
    status = "" if rejection.status == 200 else f" (HTTP {rejection.status})"
    quote = f" The model server said{status}: {redact(rejection.message) or 'nothing'}"
    return Rejected(reason, advice + quote, rejection)


def _meaning(rejection: Rejection) -> tuple[Reason, str]:
    match rejection.kind:
        case RejectionKind.CONTEXT_FULL | RejectionKind.PAYLOAD_TOO_LARGE:
            return Reason.CONTEXT_FULL, "The request is too large for the model. Send less."
        case RejectionKind.OUTPUT_LIMIT:
            return Reason.MODEL_REJECTED, "Lower max_output_tokens."
        case RejectionKind.RATE_LIMIT:
            return Reason.RATE_LIMITED, "The provider's rate limit was reached. Try again later."
        case RejectionKind.TOOLS_UNSUPPORTED:
            return Reason.TOOLS_UNSUPPORTED, "Send no tools, or use a model that takes them."
    status, message = rejection.status, rejection.message.lower()
    if status in (401, 403) or _BAD_KEY.search(message):
        return (
            Reason.MODEL_AUTH,
            "The provider rejected Pleat's key. Check the model's api_key_env.",
        )
    if status >= 500 or status in (200, 408, 424):
        return Reason.MODEL_UNAVAILABLE, "The model is not available. Try again."
    if 300 <= status < 400:
        return Reason.MODEL_REJECTED, "Pleat follows no redirects. Set api_base to the new address."
    if status == 404:
        return (
            Reason.MODEL_REJECTED,
            "Check the model's name and api_base, which often ends in /v1.",
        )
    return Reason.MODEL_REJECTED, "The model's server rejected the request."


def _wait(message: str) -> float | None:
    """Read the time in "try again in 1m30s", in seconds."""
    if not (match := _WAIT.search(message)):
        return None
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_SPAN, match[1]))
    return seconds if seconds < 1e7 else None
