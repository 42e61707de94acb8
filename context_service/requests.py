"""Checks the parts of a request that are particular to this service."""

from collections.abc import Collection, Iterator

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.errors import invalid
from pleat.formats.json_fields import JsonObject, load_object
from pleat.models.rejections import texts_of

MAX_INSTRUCTIONS = 2000
_MAX_ITEMS = 2000
PARAMS = frozenset(
    "frequency_penalty logit_bias parallel_tool_calls presence_penalty prompt_cache_key "  # noqa: SIM905
    "reasoning_effort response_format safety_identifier seed stop temperature tool_choice top_p "
    "user verbosity".split()
)


def check_prompt(prompt: context.Prompt) -> None:
    if not prompt.model:
        raise invalid("prompt.model", "must be set")
    if not prompt.conversation.messages:
        raise invalid("prompt.conversation.messages", "needs at least one message")
    if prompt.HasField("window") and prompt.window < 1:
        raise invalid("prompt.window", "must be at least 1, or unset")
    if prompt.HasField("max_output_tokens") and prompt.max_output_tokens < 1:
        raise invalid("prompt.max_output_tokens", "must be at least 1, or unset")
    for field in ("tools", "excerpts", "facts"):
        if len(getattr(prompt, field)) > _MAX_ITEMS:
            raise invalid(f"prompt.{field}", f"may have at most {_MAX_ITEMS} entries")
    if prompt.excerpts and not any(m.role == chat.ROLE_USER for m in prompt.conversation.messages):
        raise invalid("prompt.excerpts", "need a user message to go in")


def read_params(params_json: str, allowed: Collection[str]) -> JsonObject:
    params = load_object(params_json, "params_json")
    for key in params:
        if key in ("max_tokens", "max_completion_tokens"):
            raise invalid(f"params_json.{key}", "is not allowed: set prompt.max_output_tokens")
        if key not in allowed:
            advice = "is not an allowed parameter. The operator can add it to context.extra_params."
            raise invalid(f"params_json.{key[:60]}", advice)
    return params


def forget_target(request: context.ForgetRequest) -> str:
    target = request.WhichOneof("target")
    if target is None or not getattr(request, target):
        raise invalid("target", "must be a conversation_id, or whole_user or whole_tenant set true")
    return target


def texts_in(prompt: context.Prompt) -> Iterator[str]:
    """All that a server could quote back in an error."""
    yield from texts_of(prompt.conversation.messages)
    yield from (excerpt.text for excerpt in prompt.excerpts)
    yield from prompt.facts
