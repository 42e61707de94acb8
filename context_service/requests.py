"""Checks the parts of a request that are particular to this service."""

from context_service.store import Key
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.errors import invalid
from pleat.text.secrets import redact

_MAX_INSTRUCTIONS = 2000
_MAX_ITEMS = 2000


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


def instructions(request: context.CompactRequest) -> str:
    if len(request.instructions) > _MAX_INSTRUCTIONS:
        raise invalid("instructions", f"may have at most {_MAX_INSTRUCTIONS} characters")
    return redact(request.instructions)


def usage(request: context.ReportUsageRequest) -> chat.Usage:
    if not request.HasField("usage") or request.usage.input_tokens < 0:
        raise invalid("usage", "must be set, with input_tokens of 0 or more")
    return request.usage


def forget_target(request: context.ForgetRequest) -> tuple[str, ...]:
    """Return the tenant, the tenant and the user, or a conversation's whole key."""
    target = request.WhichOneof("target")
    if target is None or not getattr(request, target):
        raise invalid("target", "must be a conversation_id, or whole_user or whole_tenant set true")
    row = Key.named(request.scope, request.conversation_id).row
    return row[: {"whole_tenant": 1, "whole_user": 2}.get(target)]


def page_start(request: context.ExportRequest) -> str:
    try:
        return bytes.fromhex(request.page_token).decode().replace("\0", "")
    except ValueError:
        raise invalid("page_token", "is not one that Export returned") from None
