"""The `fit_token`, which lets any replica take up a rejection or a usage report."""

import base64

import msgspec
from xxhash import xxh3_64_intdigest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import invalid
from pleat.models.limits import Attempt, Sent

_MAX_LENGTH = 8192


class FitToken(msgspec.Struct, kw_only=True, frozen=True):
    """Describes an attempt, and holds no text."""

    model: str
    scope: int
    conversation: str
    attempt: Attempt
    sent: Sent

    def encode(self) -> str:
        return base64.urlsafe_b64encode(msgspec.msgpack.encode(self)).decode()

    @classmethod
    def decode(cls, text: str, scope: chat.Scope, field: str) -> "FitToken":
        try:
            token = msgspec.msgpack.decode(base64.urlsafe_b64decode(text[:_MAX_LENGTH]), type=cls)
        except ValueError:
            raise invalid(field, "is not one that Fit returned") from None
        if token.scope != scope_digest(scope):
            raise invalid(field, "comes from a Fit in another scope")
        return token


def scope_digest(scope: chat.Scope) -> int:
    return xxh3_64_intdigest(scope.SerializeToString())
