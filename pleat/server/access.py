"""Who may call: which addresses may be served, and what each bearer token may do."""

import hashlib
import os
import re
from dataclasses import dataclass

from pleat.config.addresses import is_loopback
from pleat.errors import PleatError, Reason, StartError
from pleat.server.settings import ServerSettings, TokenSettings

_TOKEN = re.compile(r"[!-~]{16,}")


@dataclass(frozen=True, slots=True)
class Caller:
    name: str | None = None
    rights: frozenset[str] = frozenset({"chat", "review"})
    tenants: frozenset[str] | None = None

    def require_right(self, any_of: frozenset[str]) -> None:
        if self.rights.isdisjoint(any_of):
            needed = " or ".join(sorted(any_of))
            raise PleatError(Reason.PERMISSION_DENIED, f"Use a token with the {needed} right.")

    def require_tenant(self, tenant: str) -> None:
        if self.tenants is not None and tenant not in self.tenants:
            raise PleatError(Reason.PERMISSION_DENIED, "Use a token for this scope's tenant.")


_ANYONE = Caller()


class Access:
    def __init__(self, settings: ServerSettings) -> None:
        # Found by digest, so the time that a look-up takes says nothing about a token.
        self._callers: dict[bytes, Caller] = {}
        for name, token in settings.access.tokens.items():
            tenants = None if token.tenants is None else frozenset(token.tenants)
            caller = Caller(name, frozenset(token.rights), tenants)
            first = self._callers.setdefault(_digest(_read(name, token)), caller)
            if first is not caller:
                raise StartError(f"access.tokens.{name}: has the same token as {first.name}")
        mutual_tls = settings.tls and settings.tls.client_ca_file
        self._guarded = bool(self._callers or mutual_tls or settings.access.mesh)

    def check_address(self, setting: str, address: str) -> None:
        if not (self._guarded or is_loopback(address)):
            raise StartError(
                f"{setting}: other machines could reach {address}, and nothing checks who calls. "
                "Add a bearer token ([access.tokens.NAME]) or mutual TLS (tls.client_ca_file). "
                "If a service mesh already checks, set access.mesh = true."
            )

    def caller(self, authorization: str | None) -> Caller:
        """Who sent this `authorization` header."""
        if not self._callers:
            return _ANYONE
        scheme, _, token = (authorization or "").partition(" ")
        caller = self._callers.get(_digest(token.strip()))
        if caller is None or scheme.lower() != "bearer":
            raise PleatError(
                Reason.UNAUTHENTICATED, "Send a known token as `authorization: Bearer TOKEN`."
            )
        return caller


def _read(name: str, settings: TokenSettings) -> str:
    if settings.token_file:
        setting = f"access.tokens.{name}.token_file"
        try:
            token = settings.token_file.read_text("utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise StartError(f"{setting}: cannot read the file: {error.strerror}") from None
    else:
        # The variable goes unnamed: a common slip is to put the token itself here.
        setting = f"access.tokens.{name}.token_env"
        token = os.environ.get(settings.token_env or "", "").strip()
        if not token:
            raise StartError(f"{setting}: the environment variable that it names is not set")
    if not _TOKEN.fullmatch(token):
        raise StartError(
            f"{setting}: a token is 16 or more ASCII characters with no space. "
            "`openssl rand -hex 32` makes one."
        )
    return token


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
