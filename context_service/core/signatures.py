"""Works out which signed reasoning a model will still accept.

Some models sign a thinking block together with everything before it. So a block holds only while
Pleat's changes to the earlier messages are the same as when the model wrote it. The checkpoint
keeps a digest of those changes, which a turn that changes nothing new does not rewrite.
"""

from collections.abc import Iterator, Sequence

from xxhash import xxh3_128_digest

from context_service.core.checkpoint import Signed
from context_service.core.fit import Fit
from context_service.core.render import Draft
from context_service.core.transcript import ASSISTANT
from pleat.chat.v1 import chat_pb2 as chat

Change = tuple[int, bytes]  # A message's number in the prompt, and what Pleat did there.


def rewritten(
    fit: Fit, draft: Draft, messages: Sequence[chat.Message], *, rejected: bool
) -> tuple[int, Signed | None]:
    """Count the draft's first messages whose signatures no longer hold.

    Also returns what the next turn must know, if that has changed.
    """
    transcript, items, end = fit.transcript, draft.items, len(fit.transcript)
    stored = reversed(fit.checkpoint.signed)
    last = next((each for each in stored if each.holds_for(transcript)), Signed())
    changes = list(_changes(fit, draft, messages))
    prefix = _digest(changes)
    if last.seen < end:  # Unless this is a retry, the model has seen only up to its last reply.
        reply = max((n for n, item in enumerate(items) if item.note.role == ASSISTANT), default=0)
        changes = [change for change in changes if change[0] <= reply]
    holds = _digest(changes) == last.prefix and not rejected
    valid_from = min(last.valid_from, end) if holds else end
    index = transcript.body[valid_from - 1].index if valid_from else -1
    count = sum(item.index <= index for item in items)
    if (prefix, valid_from) == (last.prefix, last.valid_from):
        return count, None
    digest = transcript.digest(end)
    return count, Signed(seen=end, digest=digest, prefix=prefix, valid_from=valid_from)


def _changes(fit: Fit, draft: Draft, messages: Sequence[chat.Message]) -> Iterator[Change]:
    """Yield each message that Pleat made or edited, and each place where it left some out."""
    given, skipped = fit.transcript.messages, 0
    if messages is given:
        return
    for number, (item, message) in enumerate(zip(draft.items, messages, strict=True)):
        if message != given[item.index]:
            yield number, xxh3_128_digest(message.SerializeToString())
        if item.index - number != skipped:
            skipped = item.index - number
            yield number, str(skipped).encode()


def _digest(changes: list[Change]) -> bytes:
    return xxh3_128_digest(repr(changes).encode()) if changes else b""
