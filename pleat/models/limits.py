"""What one attempt may send, and how a rejection shrinks the next. Plain values, with no I/O."""

import dataclasses
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from pleat.models.calibration import MAX_RATIO, Scale
from pleat.models.interface import Rejection, RejectionKind, WindowSource
from pleat.models.tokens import Tally

MAX_ATTEMPTS = 6
# When a rejection names no size, each attempt keeps this share of what may be cut.
_GUESSES = (0.6, 0.5, 0.33, 0.25, 0.25)
_SAFETY = 0.9  # Of a limit in tokens or bytes, which the server counts in its own way.
_SHORT_ANSWER = 256
_USUAL_LIMIT = 1024  # A lower one is rarely true, and would cripple other tenants' calls.
_MOST = 2**31 - 1
_PLAUSIBLE = range(128, 50_000_001)

# These values travel in the `fit_token`, so a caller can forge them.
Count = Annotated[int, Meta(ge=0, le=_MOST)]
Positive = Annotated[int, Meta(ge=1, le=_MOST)]


class Ceilings(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Limits on a prompt that a rejection showed and that are no window, each in its own unit."""

    tokens: Positive | None = None
    messages: Positive | None = None
    images: Count | None = None
    bytes: Positive | None = None


class Attempt(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """What a call's rejections have taught it. No other call sees this until a retry succeeds."""

    number: Annotated[int, Meta(ge=1, le=MAX_ATTEMPTS)] = 1
    rejection: RejectionKind | None = None  # Of the attempt before this one.
    ceilings: Ceilings = Ceilings()
    window: Positive | None = None  # As the server named it,
    output_cap: Positive | None = None  # and the model's cap on an answer, likewise.
    doubtful: bool = False  # Those two may be wrong, so other tenants are spared them.
    output: Positive | None = None  # A lower output limit for this call alone.
    ratio: Annotated[float, Meta(ge=0, le=MAX_RATIO)] = 0  # The server's count over ours, at least.
    unsigned: bool = False  # Earlier reasoning must be left out: its signature was rejected.


class Sent(Struct, kw_only=True, frozen=True):
    """The size of an attempt's request."""

    tally: Tally
    floor: Count = 0  # The model's tokens that no later attempt could cut.
    messages: Count = 0
    images: Count = 0
    bytes: Count = 0
    output: Count = 0  # The tokens that were kept free for the answer,
    limited: bool = False  # and whether the server was told to stop there.

    def __post_init__(self) -> None:
        counts = self.tally.opaque, self.tally.tools, *self.tally.scripts.values()
        if min(counts) < 0 or sum(counts) > _MOST:
            raise ValueError("a count of tokens is out of range")


@dataclasses.dataclass(slots=True)
class ModelLimits:
    """What one attempt is fitted to. Sizes are in the model's tokens."""

    window: int
    source: WindowSource
    scale: Scale
    firm_window: int | None = None  # From the settings, the request, the listing or the catalogue.
    max_output: int | None = None  # The model's cap on an answer, or what a rejection left of it.
    must_limit_output: bool = False  # The server's default output limit was too high.
    ceilings: Ceilings = Ceilings()  # noqa: RUF009  It is frozen.


def plausible(tokens: object) -> bool:
    """Tell whether a number could be a model's window, or its cap on an answer."""
    return isinstance(tokens, int) and tokens in _PLAUSIBLE


def least(*limits: int | None) -> int | None:
    """Return the lowest of the limits that are set."""
    return min(filter(None, limits), default=None)


def next_attempt(last: Attempt, sent: Sent, rejection: Rejection, scale: Scale) -> Attempt | None:
    """Decide what to change after a rejection. Return None when no other attempt is worthwhile.

    `scale` is the one that the rejected attempt was counted with.
    """
    if not rejection.curable or last.number == MAX_ATTEMPTS:
        return None
    if not plausible(rejection.window):
        rejection = dataclasses.replace(rejection, window=None)
    cap = rejection.max_output if plausible(rejection.max_output) else None
    tiny = (least(rejection.window, cap) or _USUAL_LIMIT) < _USUAL_LIMIT
    attempt = replace(
        last,
        number=last.number + 1,
        rejection=rejection.kind,
        window=least(last.window, rejection.window),
        output_cap=least(last.output_cap, cap),
        doubtful=last.doubtful or rejection.doubtful or tiny,
    )
    match rejection.kind:
        case RejectionKind.BAD_SIGNATURE:
            return None if last.unsigned else replace(attempt, unsigned=True)
        case RejectionKind.OUTPUT_LIMIT:
            return replace(attempt, output=_lower_output(sent, rejection))
        case RejectionKind.PAYLOAD_TOO_LARGE:
            return _after_payload(attempt, sent, rejection, scale.total(sent.tally))
    return _after_overflow(attempt, sent, rejection, scale)


def _lower_output(sent: Sent, rejection: Rejection) -> int:
    named = rejection.max_output or (rejection.window or 0) // 2
    if 0 < named < sent.output:
        return named
    return max(1, sent.output // 2 if sent.limited else sent.output)


def _after_overflow(
    attempt: Attempt, sent: Sent, rejection: Rejection, scale: Scale
) -> Attempt | None:
    window, output = rejection.window, sent.output
    plain, counted = max(1, Scale().total(sent.tally)), max(1, scale.total(sent.tally))
    size = max(counted, min(rejection.prompt_tokens or 0, int(MAX_RATIO * plain)))
    if size > counted:
        attempt = replace(attempt, ratio=size / plain)
    can_cut = counted > sent.floor
    if window:
        if not can_cut and size >= window:
            return None
        # vLLM stops counting at the first token too many, so only a clear excess explains it.
        if size + output > window * 1.01 and attempt.number <= 3:
            return attempt
        fits = rejection.prompt_tokens and size + output < window * 0.99
        if fits and not sent.limited:  # The server added its own default output limit.
            return replace(attempt, output=max(1, output))
    if sent.limited and output > 2 * size + 2 * _SHORT_ANSWER:
        return replace(attempt, output=output // 4)
    if not can_cut:
        lowers = sent.limited and output > _SHORT_ANSWER
        return replace(attempt, output=output // 4) if lowers else None
    share = _guess(attempt)
    if window and window / 2 < size <= window and window / share <= MAX_RATIO * plain:
        # The window is right, so our count is low. Usage will correct that, but never a ceiling.
        return replace(attempt, ratio=window / share / plain)
    floor = sent.floor * size // counted
    return _under(attempt, tokens=max(1, floor + int((size - floor) * share)))


def _after_payload(attempt: Attempt, sent: Sent, rejection: Rejection, size: int) -> Attempt | None:
    """Shrink in the limit's own unit: to the limit where it is named, and else by a guess."""
    unit, limit = rejection.unit, rejection.limit
    if unit == "tokens" and limit and sent.limited and sent.output > limit // 2:
        return replace(attempt, output=max(1, limit // 4))
    if size <= sent.floor:
        return None
    have: int = 0 if unit == "tokens" else getattr(sent, unit)
    if not have:  # Nothing was measured in that unit, but fewer tokens are less of anything.
        limit = limit if unit == "tokens" else None
        unit, have = "tokens", size
    most = have
    if limit and unit in ("messages", "images"):
        most = limit
    elif limit:
        reserved = sent.output if unit == "tokens" else 0
        counted = max(rejection.amount or 0, have + reserved)
        most = int((have + reserved) * limit / counted * _SAFETY) - reserved
    if most >= have:
        floor = sent.floor if unit == "tokens" else 0
        most = floor + int((have - floor) * _guess(attempt))
    return _under(attempt, **{unit: max(most, 0 if unit == "images" else 1)})


def _guess(attempt: Attempt) -> float:
    return _GUESSES[attempt.number - 2]


def _under(attempt: Attempt, **ceiling: int) -> Attempt:
    return replace(attempt, ceilings=replace(attempt.ceilings, **ceiling))
