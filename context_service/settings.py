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
    recall: bool = True
    """False: nothing that is folded, dropped or cut is shown to the model again."""
    background_folds: bool = True
    """Prepare the next summary before it is needed."""
    max_background_folds: int = Field(default=32, ge=1)
    """How many folds one process prepares at once. A tenant can always have its fair share."""
    max_fold_calls: int = Field(default=48, ge=1)
    """The most summariser calls that one turn causes. `Compact` may make eight times as many."""
    fold_wait_seconds: float = Field(default=120, gt=0)
    """How long a reply waits for a fold. Then it leaves old turns out, and the fold goes on."""
    retention_days: float | None = Field(default=None, gt=0)
    """Delete checkpoints that are unused for this long. A `Clear` marker is never deleted."""
    extra_params: tuple[str, ...] = ()
    """Keys that `params_json` may hold besides OpenAI's sampling and output parameters."""
