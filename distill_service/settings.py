"""The `[distill]` section of the settings."""

from pydantic import Field

from pleat.config.addresses import Address
from pleat.config.section import Section


class DistillSettings(Section):
    listen: Address = "127.0.0.1:50052"
    """The address that the service answers on."""

    check: bool = True
    """Ask a model whether the user really stated each proposal, and how it bears on known facts."""

    check_model: str | None = None
    """The model that checks proposals. Unset means the one that proposed them."""

    retention_days: float | None = Field(default=None, gt=0, le=36_500)
    """Delete proposals that are still undecided after this many days. Unset keeps them."""
