"""What one refused attempt means for the next.

A `Ticket` describes what was sent. As the `fit_token`, it lets any replica take up a refusal.
"""

import base64
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import invalid
from pleat.models.calibration import MAX_RATIO, Scale
from pleat.models.interface import Rejection, RejectionKind
from pleat.models.tokens import Tally

MAX_ATTEMPTS = 6
# With nothing to go by: the share of what may be cut that each later attempt keeps.
_GUESSES = (0.6, 0.5, 0.33, 0.25, 0.25)
_MAX_TOKEN_LENGTH = 4096

Tokens = Annotated[int, Meta(ge=0, lt=2**31)]


class Attempt(Struct, kw_only=True, frozen=True, omit_defaults=True):
    number: Annotated[int, Meta(ge=1, le=MAX_ATTEMPTS)] = 1
    rejection: RejectionKind | None = None
    refused: Tokens = 0  # The size of the last prompt.
    # The share of it to keep, of what may be cut. 1 when the window explains the refusal.
    share: Annotated[float, Meta(gt=0, le=1)] = 1.0
    halvings: Annotated[int, Meta(ge=0, le=1000)] = 0
    max_output: Tokens | None = None
    # How far the server's count of this very prompt was above the calibrated one.
    inflation: Annotated[float, Meta(ge=1, le=MAX_RATIO)] = 1.0


class Ticket(Struct, kw_only=True, frozen=True):
    attempt: Attempt
    model: str
    scope: int
    sent: Tally
    halvings: Annotated[int, Meta(ge=0, lt=1000)]
    allowance: Tokens
    limited: bool  # Whether the allowance is sent as a limit, or only kept free.

    def token(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()

    @classmethod
    def read(cls, token: str, scope: chat.Scope, field: str) -> "Ticket":
        try:
            data = base64.urlsafe_b64decode(token[:_MAX_TOKEN_LENGTH])
            ticket = msgspec.msgpack.decode(data, type=cls)
        except ValueError:
            raise invalid(field, "is not one that Fit returned") from None
        if ticket.scope != scope_digest(scope):
            raise invalid(field, "comes from a Fit in another scope")
        return ticket

    def after(self, refusal: Rejection, window: int, scale: Scale) -> Attempt:
        """The next attempt. `window` and `scale` already hold what the refusal taught."""
        last = self.attempt
        counted = max(scale.total(self.sent), 1)
        named = min(refusal.prompt_tokens or 0, MAX_RATIO * Scale().total(self.sent))
        inflation = min(max(last.inflation, named / counted), MAX_RATIO)
        size = scale.times(inflation).total(self.sent)
        attempt = replace(last, number=last.number + 1, rejection=refusal.kind, inflation=inflation)
        if (allowance := self._lower_allowance(refusal, window, size)) is not None:
            return replace(attempt, max_output=allowance, refused=0, share=1.0)
        # vLLM stops counting at the first token too many, so its figure is a lower bound.
        explained = not last.refused and size + self.allowance > window * 1.01
        share = 1.0 if explained else _GUESSES[last.number - 1]
        return replace(attempt, refused=size, share=share, halvings=self.halvings + 1)

    def _lower_allowance(self, refusal: Rejection, window: int, size: int) -> int | None:
        """A lower output limit, when the limit and not the prompt is at fault."""
        if refusal.kind is RejectionKind.OUTPUT_LIMIT:
            named = refusal.max_output or (refusal.window and window // 2)
            if named and named < self.allowance:
                return named
            return max(1, self.allowance // 2) if self.limited else self.allowance
        if refusal.kind is RejectionKind.PAYLOAD_TOO_LARGE:
            return None
        if refusal.window and refusal.prompt_tokens and not self.limited:
            # No limit was sent, and the provider's default one is too high.
            return self.allowance if size + self.allowance < window * 0.99 else None
        if not refusal.window and self.limited and self.allowance > 2 * size + 512:
            return self.allowance // 4
        return None


def scope_digest(scope: chat.Scope) -> int:
    return xxh3_64_intdigest(scope.SerializeToString())
