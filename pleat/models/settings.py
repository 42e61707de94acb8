"""One `[models.NAME]` section."""

from pydantic import Field, field_validator
from yarl import URL

from pleat.config.section import Section


class ModelSettings(Section):
    model: str = Field(min_length=1)
    """A LiteLLM model string, such as `openai/gpt-6-sol` or `ollama_chat/llama3.2`."""
    api_base: str | None = None
    """The server's address. It is sent only the key that `api_key_env` names."""
    api_key_env: str | None = None
    """The name of the environment variable that holds the key."""
    api_version: str | None = None
    """Azure's API version, such as `v1`."""
    region: str | None = None
    """The region of Bedrock or Vertex AI."""
    project: str | None = None
    """The Google Cloud project of Vertex AI."""
    base_model: str | None = None
    """The model behind a deployment's or a proxy's own name, for its window, price and rules."""
    extra_params: tuple[str, ...] = ()
    """Keys that `params_json` may hold for this model, besides `context.extra_params`."""
    window: int | None = Field(default=None, gt=0, lt=2**31)
    """The model's window in tokens. Also an upper bound on one that the server names."""
    first_token_timeout: float = Field(default=600, gt=0)
    """Seconds to wait for the reply to start. A CPU can take minutes to read a long prompt."""
    stall_timeout: float = Field(default=300, gt=0)
    """Seconds to wait for more of it. Some servers are silent while they write a tool call."""
    retries: int = Field(default=2, ge=0, le=10)
    """How often a transient fault before the first token is tried again."""
    learned_ttl: float = Field(default=3600, gt=0)
    """The most seconds for which a limit that the server named is kept. It starts at a minute."""

    @field_validator("api_base")
    @classmethod
    def _is_an_address(cls, value: str | None) -> str | None:
        if value is None:
            return None
        url = URL(value.strip())
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("must be an address such as http://127.0.0.1:8080/v1")
        return value.strip().rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _is_a_name(cls, value: str | None) -> str | None:
        if value is not None and not value.isidentifier():
            raise ValueError("must be the name of an environment variable, not the key itself")
        return value
