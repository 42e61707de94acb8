"""The `[gateway]` section of the settings."""

from pydantic import FilePath, model_validator

from pleat.config.addresses import Address
from pleat.config.section import Section


class ServiceTlsSettings(Section):
    ca_file: FilePath | None = None
    """The authority that signed the services' certificate. Unset trusts the public ones."""
    cert_file: FilePath | None = None
    """The gateway's client certificate, for services that use mutual TLS."""
    key_file: FilePath | None = None
    """Its private key."""

    @model_validator(mode="after")
    def _has_both_or_neither(self) -> "ServiceTlsSettings":
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("needs both cert_file and key_file, or neither")
        return self


class GatewaySettings(Section):
    listen: Address = "127.0.0.1:8000"
    """Where the gateway and its pages are served."""
    allowed_hosts: tuple[str, ...] = ()
    """The host names that callers use for it. `localhost` and IP addresses are always allowed."""
    context_address: Address | None = None
    """Where the context service is. Unset is `context.listen`."""
    distill_address: Address | None = None
    """Where the distill service is. Unset is `distill.listen`."""
    service_tls: ServiceTlsSettings | None = None
    """Call the services over TLS. `[tls]` turns this on too."""
