"""Which messages a `Clear` hides.

The marker is a position, so no edit brings cleared text back. A user can also go back behind it
and ask something else. The transcript then ends there, and the marker follows for that branch
alone: otherwise the chat would forget each new turn until it had regained its old length.
"""

from datetime import datetime
from itertools import groupby

from msgspec import Struct
from msgspec.structs import replace

from context_service.core.transcript import TOOL, USER, Transcript

_MARK_BYTES = 4
_STOCK_LINE = 24  # Characters.


class Branch(Struct, frozen=True):
    """A transcript that opens with these `seen` messages has only its first `hides` cleared."""

    hides: int
    seen: int
    digest: bytes


class ClearMarker(Struct, kw_only=True, frozen=True):
    covers: int
    upto: int
    at: datetime
    marks: bytes  # A short hash of each cleared message, to know it when it comes again.
    branch: Branch | None = None

    @classmethod
    def after(
        cls, transcript: Transcript, at: datetime, earlier: "ClearMarker | None"
    ) -> "ClearMarker":
        count = len(transcript.body)
        marks, branch = _marks(transcript, 0, count), None
        if earlier and len(earlier.marks) > len(marks):  # The longer branch stays cleared too.
            marks += earlier.marks[len(marks) :]
            branch = Branch(count, count, transcript.digest(count))
        return cls(covers=count, upto=transcript.body[-1].index, at=at, marks=marks, branch=branch)

    def hides(self, transcript: Transcript) -> int:
        """Count the body's first messages that are cleared."""
        if branch := self._branch_of(transcript):
            return self._end_of_returned(transcript, branch.hides)
        return min(self._end(transcript), len(transcript) - self._asks_anew(transcript))

    def following(self, transcript: Transcript) -> "ClearMarker":
        """Return the marker to keep, once the model has been asked about this transcript."""
        count = len(transcript)
        if count > self._position or self._branch_of(transcript) or not self._asks_anew(transcript):
            return self
        return replace(self, branch=Branch(count - 1, count, transcript.digest(count)))

    def _end_of_returned(self, transcript: Transcript, start: int) -> int:
        """Find where cleared messages that have come back after a branch's `start` end.

        A new chat repeats a stock line or a tool call by chance, so those alone prove nothing.
        """
        end, later = start, range(start, min(self._position, len(transcript)))
        for same, group in groupby(later, lambda p: self._was_cleared(transcript, p)):
            run = list(group)
            notes = [transcript.body[position].note for position in run]
            said = [note.length for note in notes if note.role != TOOL and not note.calls]
            if same and (len(said) > 1 or sum(said) > _STOCK_LINE):
                end = run[-1] + 1
        return end

    def _asks_anew(self, transcript: Transcript) -> bool:
        """Whether the transcript ends in a user's message that is not one of the cleared."""
        last = len(transcript) - 1
        if last < 0 or transcript.body[last].note.role != USER:
            return False
        if last >= self._position:
            return self._end(transcript) <= last
        moved_up = self.marks.endswith(_marks(transcript, last, last + 1))
        return not (moved_up or self._was_cleared(transcript, last))

    @property
    def _position(self) -> int:
        return len(self.marks) // _MARK_BYTES

    def _end(self, transcript: Transcript) -> int:
        """Find the last cleared message, which insertions before it may have pushed on."""
        ends = range(self._position, len(transcript.body) + 1)
        found = (n for n in ends if self.marks.endswith(_marks(transcript, max(n - 2, 0), n)))
        return next(found, self._position)

    def _branch_of(self, transcript: Transcript) -> Branch | None:
        branch = self.branch
        return branch if branch and transcript.opens_with(branch.seen, branch.digest) else None

    def _was_cleared(self, transcript: Transcript, position: int) -> bool:
        mark = _marks(transcript, position, position + 1)
        return self.marks.startswith(mark, position * _MARK_BYTES)


def _marks(transcript: Transcript, start: int, end: int) -> bytes:
    return b"".join(item.note.digest[:_MARK_BYTES] for item in transcript.body[start:end])
