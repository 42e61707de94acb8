"""Markers that set untrusted text apart in a prompt."""

import re

# Every marker shares the prefix, so text can neither close its own block nor open another.
_LOOKS_LIKE_MARKER = re.compile(r"<(?=[\s/]{0,8}pleat_)", re.IGNORECASE)


def tagged(name: str, text: str, attributes: str = "") -> str:
    """Wrap text in `<pleat_NAME>` tags that it cannot close. `attributes` must be our own words."""
    opening = f"pleat_{name} {attributes}".rstrip()
    return f"<{opening}>\n{_LOOKS_LIKE_MARKER.sub('&lt;', text)}\n</pleat_{name}>"
