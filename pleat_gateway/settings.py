"""The `[gateway]` section of the settings."""

from pleat.settings import Section


class GatewaySettings(Section):
    listen: str = "127.0.0.1:8000"
    """Where the gateway and its pages are served."""
