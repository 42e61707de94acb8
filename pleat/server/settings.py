"""The settings of the process that serves, whichever services it runs."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from pleat.config.addresses import Address
from pleat.config.database_url import checked_url
from pleat.config.limits import Limits
from pleat.config.section import Section


class TokenSettings(Section):
    token_env: str | None = None
    """The environment variable that holds the token."""
    token_file: Path | None = None
    """The file that holds it."""
    tenants: tuple[str, ...] | None = Field(default=None, min_length=1)
    """The only tenants that it may act for. Unset allows all."""
    rights: tuple[Literal["chat", "review"], ...] = ("chat",)
    """What it may do. With none it can only read the metrics."""

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.token_env is None) == (self.token_file is None):
            raise ValueError("needs either token_env or token_file")
        return self


class AccessSettings(Section):
    mesh: bool = False
    """A service mesh authenticates callers, so any address may be served without tokens."""
    tokens: dict[str, TokenSettings] = Field(default_factory=dict)
    """The bearer tokens, by the name that logs give them. Once there is one, calls need one."""


class TlsSettings(Section):
    cert_file: Path
    """The server's certificate chain, in PEM."""
    key_file: Path
    """Its private key, in PEM, with no passphrase."""
    client_ca_file: Path | None = None
    """Turns on mutual TLS: callers need a certificate from one of these authorities."""


class ServerSettings(Section):
    database_url: Annotated[str, AfterValidator(checked_url)] = Field(
        default="sqlite:///pleat.db", repr=False
    )
    """A SQLite file, or a PostgreSQL database for replicas to share."""
    metrics_listen: Address | None = None
    """Serves /metrics and /healthz. Unset is 127.0.0.1:9464, or 9465 when distill runs alone."""
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """The least level that is logged."""
    shutdown_seconds: float = Field(default=60, ge=0, le=86_400)
    """How long open calls have to finish after SIGTERM."""
    max_connection_seconds: float = Field(default=300, ge=0.1, le=1_000_000)
    """How often gRPC callers are asked to reconnect, so that they find new replicas."""
    otlp_endpoint: str | None = Field(default=None, pattern=r"^https?://")
    """The base URL of an OTLP/HTTP collector. Turns on traces."""
    access: AccessSettings = AccessSettings()
    tls: TlsSettings | None = None
    limits: Limits = Limits()
