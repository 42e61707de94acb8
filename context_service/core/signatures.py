"""Works out which signed reasoning a model will still accept.

Some models sign a thinking block together with everything before it. When Pleat changes the
prompt's start, or takes out a turn's recall, the blocks written before that must be left out.
"""

from xxhash import xxh3_128_digest

from context_service.core.checkpoint import Signed
from context_service.core.fit import Fit
from context_service.core.inserts.insert import Place
from context_service.core.render import Draft


def rewritten(fit: Fit, draft: Draft, *, rejected: bool) -> tuple[int, Signed | None]:
    """Count the draft's first messages whose signatures no longer hold.

    Also returns what the next turn must know, if that has changed.
    """
    transcript, layout, end = fit.transcript, draft.layout, len(fit.transcript)
    changes: list[object] = [
        b.text for place, b in draft.blocks if b.text and place is not Place.END
    ]
    changes += [layout.cut, layout.pinned, sorted(layout.caps.items())] if layout.hides else []
    prefix = xxh3_128_digest(repr(changes).encode()) if changes else b""
    stored = reversed(fit.checkpoint.signed)
    last = next((each for each in stored if each.holds_for(transcript)), Signed())

    valid_from = min(last.valid_from, end) if last.prefix == prefix and not rejected else end
    index = transcript.body[valid_from - 1].index if valid_from else -1
    count = sum(item.index <= index for item in draft.items)
    if any(block.text for place, block in draft.blocks if place is Place.END):
        valid_from = end + 1  # The reply's own block, since the next turn lacks this recall.
    if (prefix, valid_from) == (last.prefix, last.valid_from):
        return count, None
    digest = transcript.digest(end)
    return count, Signed(seen=end, digest=digest, prefix=prefix, valid_from=valid_from)
