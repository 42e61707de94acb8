"""What becomes of each field of OpenAI's request: passed on, left out, or rejected by name."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject, load_object

if TYPE_CHECKING:
    from pleat.models.model import Model

# A caller relies on these, so a model that does not take one fails the call.
_BINDING = frozenset(
    {
        "frequency_penalty",
        "logit_bias",
        "presence_penalty",
        "response_format",
        "stop",
        "temperature",
        "tool_choice",
        "top_p",
        "web_search_options",
    }
)
# Clients send these to any model, so each is left out for a model that does not take it.
HINTS = frozenset(
    {
        "metadata",
        "parallel_tool_calls",
        "prediction",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        "reasoning_effort",
        "safety_identifier",
        "seed",
        "service_tier",
        "store",
        "top_k",
        "user",
        "verbosity",
    }
)
_ASKS_NOTHING: JsonObject = {
    "frequency_penalty": 0,
    "functions": [],
    "logit_bias": {},
    "logprobs": False,
    "metadata": {},
    "modalities": ["text"],
    "n": 1,
    "presence_penalty": 0,
    "response_format": {"type": "text"},
    "service_tier": "auto",
    "stop": [],
    "store": False,
    "top_logprobs": 0,
}
# Pleat sets these itself, so no setting can allow them.
_RESERVED = {
    **dict.fromkeys(("max_tokens", "max_completion_tokens"), "set prompt.max_output_tokens"),
    **dict.fromkeys(("model", "messages", "tools"), "it belongs in the prompt"),
    **dict.fromkeys(("stream", "stream_options"), "Pleat always streams"),
}
_UNSUPPORTED = {
    **dict.fromkeys(("audio", "modalities"), "Pleat relays only text and tool calls"),
    **dict.fromkeys(("functions", "function_call"), "use tools and tool_choice"),
    **dict.fromkeys(("logprobs", "top_logprobs"), "Pleat does not relay log probabilities"),
    "moderation": "Pleat does not relay moderation results",
    "n": "Pleat relays one choice",
}


def read_params(params_json: str, model: "Model", extra_params: Collection[str]) -> JsonObject:
    """Check a request's `params_json`, and return the parameters that ask for something.

    `extra_params` are the names that the operator allows for every model.
    """
    params = {}
    for name, value in load_object(params_json, "params_json").items():
        if value is None or value == _ASKS_NOTHING.get(name):
            continue
        field = f"params_json.{name[:60]}"
        if name in _RESERVED:
            raise invalid(field, f"is not allowed: {_RESERVED[name]}")
        if not (
            name in _BINDING
            or name in HINTS
            or name in extra_params
            or name in model.endpoint.settings.extra_params
        ):
            if name in _UNSUPPORTED:
                raise invalid(field, f"is not supported: {_UNSUPPORTED[name]}")
            advice = "The operator can add it to context.extra_params or to the model's own."
            raise invalid(field, f"is not an allowed parameter. {advice}")
        params[name] = value
    return params
