"""Tags that set untrusted text apart in a prompt."""

import re

# Every tag shares the prefix, so text can neither close its own block nor open another.
_LOOKS_LIKE_TAG = re.compile(r"<(?=[\s/]{0,8}pleat_)", re.IGNORECASE)
# The start of a line such as `user:`, `**Assistant**:` or `[3] user (Ana):`.
_POSES_AS_TURN = re.compile(
    r"(?<=[\n\r\v\f\x1c-\x1e\x85\u2028\u2029])"
    r"(?=[\W\d]{0,16}(user|assistant|system|developer|tool)\w{0,8}( ?\(.{0,80}\))?\W{0,3}[:：])",
    re.IGNORECASE,
)


def tagged(name: str, text: str, attributes: str = "") -> str:
    """Wrap text in `<pleat_NAME>` tags that it cannot close. `attributes` must be our own words."""
    opening = f"pleat_{name} {attributes}".rstrip()
    return f"<{opening}>\n{_LOOKS_LIKE_TAG.sub('&lt;', text)}\n</pleat_{name}>"


def turn(label: str, text: str) -> str:
    """Return `label: text`, in which no later line of the text can pose as another turn."""
    return f"{label}: {_POSES_AS_TURN.sub('(quoted) ', text)}"
