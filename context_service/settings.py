"""The `[context]` section of the settings."""

from pydantic import Field

from pleat.config.addresses import Address
from pleat.config.section import Section


class ContextSettings(Section):
    listen: Address = "127.0.0.1:50051"
    """Where the context service listens."""
    compact: bool = True
    """False: never fold. Tool results are still shortened, and old turns are left out."""
    compact_model: str | None = None
    """The model that writes summaries. Default: the chat's own."""
    background_folds: bool = True
    """Prepare the next summary before it is needed."""
    max_background_folds: int = Field(default=32, ge=1)
    """How many folds one process prepares at once. Chats past that try on their next turn."""
    fold_wait_seconds: float = Field(default=120, gt=0)
    """How long a reply waits for a fold. Then it leaves old turns out, and the fold goes on."""
    extra_params: tuple[str, ...] = ()
    """Keys that `params_json` may hold besides OpenAI's sampling and output parameters."""
