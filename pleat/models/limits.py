"""What one attempt may send, and what a call has learned so far. Plain values, with no I/O."""

from dataclasses import dataclass

from msgspec import Struct

from pleat.models.calibration import Scale
from pleat.models.interface import RejectionKind, WindowSource
from pleat.models.tokens import Tally


class Ceilings(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Limits on a prompt that a rejection showed and that are no window, each in its own unit."""

    tokens: int | None = None
    messages: int | None = None
    images: int | None = None
    bytes: int | None = None


class Attempt(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """What a call's rejections have taught it. No other call sees this until a retry succeeds."""

    number: int = 1
    rejection: RejectionKind | None = None  # Of the attempt before this one.
    ceilings: Ceilings = Ceilings()


class Sent(Struct, kw_only=True, frozen=True):
    """The size of an attempt's request."""

    tally: Tally
    floor: int = 0  # The model's tokens that no later attempt could cut.
    messages: int = 0
    images: int = 0
    bytes: int = 0
    output: int = 0  # The tokens that were kept free for the answer,
    limited: bool = False  # and whether the server was told to stop there.


@dataclass(frozen=True)
class ModelLimits:
    """What one attempt is fitted to. Sizes are in the model's tokens."""

    window: int
    source: WindowSource
    scale: Scale
    firm_window: int | None = None  # From the settings, the request, the listing or the catalogue.
    max_output: int | None = None  # The model's cap on an answer, or what a rejection left of it.
    must_limit_output: bool = False  # The server's default output limit was too high.
    ceilings: Ceilings = Ceilings()  # noqa: RUF009  It is frozen.
