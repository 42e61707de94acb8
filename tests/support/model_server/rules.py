"""The message rules of the strictest servers, all at once."""

from collections.abc import Sequence
from typing import Any

_FORBIDDEN_AFTER = {("user", "user"), ("assistant", "assistant"), ("tool", "user")}


def broken_rules(messages: Sequence[dict[str, Any]]) -> list[str]:
    """What some server would refuse in these OpenAI-format messages. Empty when all is well."""
    problems = []
    roles = ["system" if m["role"] == "developer" else m["role"] for m in messages]
    if next((role for role in roles if role != "system"), None) != "user":
        problems.append("the first turn must be the user's")
    unanswered: list[str] = []
    for index, (role, message) in enumerate(zip(roles, messages, strict=True)):
        if index and role == "system":
            problems.append(f"{index}: a system message must be the first")
        if index and (roles[index - 1], role) in _FORBIDDEN_AFTER:
            problems.append(f"{index}: unexpected role {role} after role {roles[index - 1]}")
        if _is_empty(message):
            problems.append(f"{index}: content must not be empty")
        if role != "tool":
            if unanswered:
                problems.append(f"{index}: calls {unanswered} have no result")
            unanswered = [call["id"] for call in message.get("tool_calls") or ()]
        elif message.get("tool_call_id") in unanswered:
            unanswered.remove(message["tool_call_id"])
        else:
            problems.append(f"{index}: the result answers no call")
    if unanswered:
        problems.append(f"calls {unanswered} have no result")
    return problems


def _is_empty(message: dict[str, Any]) -> bool:
    content = message.get("content")
    if content and isinstance(content, list):
        return any(part["type"] == "text" and not part["text"].strip() for part in content)
    return not (content or "").strip() and not message.get("tool_calls")
