"""Keeping keys out of what a server said, even where it echoes only a part of one."""

import os
import re

_SECRET_VARIABLE = re.compile(r"KEY|TOKEN$|SECRET|PASSWORD")
_WORD = re.compile(r"[\w*•…+/=.~-]+")
_MASK = re.compile(r"[*•…]+|\.{2,}|[xX]{3,}")
_RUN = 8  # This many of a key's characters in a row are no accident.


def hide_keys(text: str, *own: str | None) -> str:
    """Hide these keys and every secret of the environment, where LiteLLM finds its keys."""
    keys = [key for key in own if key]
    keys += (v for k, v in os.environ.items() if _SECRET_VARIABLE.search(k) and len(v) >= _RUN)
    runs = {key[at : at + _RUN] for key in keys for at in range(len(key) - _RUN + 1)}

    def shows_a_key(word: str) -> bool:
        parts = _MASK.split(word)
        shortest = 2 if len(parts) > 1 else 4
        return any(word[at : at + _RUN] in runs for at in range(len(word))) or any(
            len(part) >= shortest
            and (key.endswith(part) or (part != word and key.startswith(part)))
            for part in parts
            for key in keys
        )

    for key in keys:
        if len(key) >= 4:
            text = text.replace(key, "[key]")
    return _WORD.sub(lambda m: "[key]" if shows_a_key(m[0].rstrip(".")) else m[0], text)
