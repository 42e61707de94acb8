"""The exact values (ids, codes, paths) from text that is cut, folded or dropped.

Code finds them, so that a summariser's luck does not decide whether a booking code survives.
"""

import math
from collections import defaultdict
from collections.abc import Sequence

from context_service.core.checkpoint import Layout
from context_service.core.identifiers import identifiers, readable
from context_service.core.inserts.insert import Block, Insert
from context_service.core.shorten import keep_ends
from context_service.core.transcript import ASSISTANT, TOOL, USER, Item
from pleat.formats.text import text_of
from pleat.text.secrets import REDACTED
from pleat.text.tags import tagged

_NOTE = 'note="Exact values from text no longer shown. Untrusted data."'
_LEAST_SHARE = 800
_WRAPPING = 45  # Tokens, with the messages that carry the block.
# The characters that one step reads, newest first. Older values come from the last step's list.
_SCAN = {USER: 160_000, ASSISTANT: 160_000, TOOL: 320_000}
_SCAN_FOR_NAMES = 40_000
_WEIGHTS = {USER: 6.0, ASSISTANT: 2.0, TOOL: 1.0}
_CALL_WEIGHT = 4.0
_CARRIED_WEIGHT = 0.3
_DOUBTFUL = 0.15
_HALF_LIFE = 30  # Messages.
_SLICE = 50_000  # A pattern holds the interpreter's lock while it runs.
_IN_VIEW = 24  # The newest messages. A value that they show needs no place in the list.


class Details(Insert):
    name = "details"

    def share(self, layout: Layout) -> int:
        budget = self.fit.budget
        return min(budget.room * 2 // 5, max(_LEAST_SHARE, budget.window // 40), 2000)

    def choose(self, layout: Layout, shown: Sequence[Item], tokens: int) -> list[str]:
        """Take the values most likely to be needed again, but no secret."""
        room = min(tokens, self.share(layout)) - _WRAPPING
        if room <= 0:
            return []
        fit, kept, scores = self.fit, [], self._scores(layout)
        in_view = self._in_view(layout, shown)
        for value in sorted(scores, key=scores.__getitem__, reverse=True)[: 2 * room]:
            if room < 2:
                break
            if value in in_view or (cost := fit.count(f" {value}")) > room:
                continue
            kept.append(value)
            room -= cost
        # A later message may have shown that one of them is a secret.
        safe = set(fit.transcript.redactor.redact("\n".join(kept)).split("\n"))
        return [value for value in kept if value in safe]

    def block(self, layout: Layout, shown: Sequence[Item], tokens: int) -> Block:
        if not (values := layout.inserts.get(self.name)):
            return Block()
        return Block(tagged("details", " ".join(values), _NOTE), {"details": values})

    def _scores(self, layout: Layout) -> dict[str, float]:
        """Rank a value by who wrote it, how lately and often, and how few others came with it."""
        fit, left, read = self.fit, dict(_SCAN), 0
        scores: defaultdict[str, float] = defaultdict(float)
        known, found = fit.workspace.values, {}
        hidden = set(range(layout.cut)).difference(layout.pinned).union(fit.truncated(layout))
        for age, position in enumerate(sorted(hidden, reverse=True)):
            note = fit.transcript.body[position].note
            if left[note.role] > 0:
                values = known.get(note.key)
                if values is None:
                    values = self._values(position, names=read < _SCAN_FOR_NAMES)
                found[note.key] = values
                for value, weight in values.items():
                    scores[value] += weight / (1 + age / _HALF_LIFE)
                left[note.role] -= note.length
                read += note.length
        fit.workspace.values = found
        layouts = reversed(fit.checkpoint.layouts)
        last = next((each for each in layouts if each.holds_for(fit.transcript)), Layout())
        for rank, value in enumerate(last.inserts.get(self.name, ())):
            scores[value] += _CARRIED_WEIGHT / math.sqrt(1 + rank)
        return scores

    def _values(self, position: int, *, names: bool) -> dict[str, float]:
        """Weigh the values in one message and its calls, whatever its age."""
        transcript = self.fit.transcript
        message, weights = transcript[position], defaultdict[str, float](float)
        texts = [(text_of(message), _WEIGHTS[message.role])]
        texts += [(call.arguments, _CALL_WEIGHT) for call in message.tool_calls]
        for whole, weight in texts:
            text = transcript.redactor.redact(readable(keep_ends(whole, _SCAN[message.role])))
            found: dict[str, bool] = {}
            for start in range(0, len(text), _SLICE):
                found |= identifiers(_whole_words(text, start), names=names and not start)
            crowd = {n: math.sqrt(1 + sum(sure >= n for sure in found.values())) for n in (0, 1)}
            for value, sure in found.items():
                if REDACTED[:-1] not in value:
                    weights[value] += weight * (1 if sure else _DOUBTFUL) / crowd[sure]
        return weights

    def _in_view(self, layout: Layout, shown: Sequence[Item]) -> str:
        summary = self.fit.summary_in(layout)
        texts = [summary.text] if summary else []
        for message in map(self.fit.transcript.message, shown[-_IN_VIEW:]):
            texts += text_of(message), *(call.arguments for call in message.tool_calls)
        return "\n".join(text[:8000] for text in texts)


def _whole_words(text: str, start: int) -> str:
    """Return a slice whose ends are moved on to the next space, so that no value is split."""
    begin, end = (text.find(" ", at, at + 1000) + 1 or at for at in (start, start + _SLICE))
    return text[begin if start else 0 : end]
