"""All that is stored about one conversation. Positions count the body after the clear marker."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from context_service.clearing import Marker
from context_service.transcript import Transcript
from pleat.errors import Reason

# Enough for a few branches, or for a few chats with no id that open alike.
KEPT = 8


class Summary(Struct, kw_only=True, frozen=True):
    covers: int
    digest: bytes  # Of the messages that it covers.
    upto: int  # The request's index of the last of them, when it was written,
    hidden: int  # and how many cleared messages came before them.
    text: str
    at: datetime
    budget: int  # The prompt size that it was written for.
    instructions: str = ""  # From `Compact`. Later folds follow them too.
    manual: bool = False
    ready: bool = False  # Written, and not yet sent to the model.
    costs: tuple[bytes, ...] = ()  # Serialised costs that no reply has reported yet.


class Layout(Struct, kw_only=True, frozen=True):
    """The checkpoint: what is left out and shortened. While it stays, prompts only grow."""

    cut: int = 0  # Messages before this position are not sent,
    pinned: int | None = None  # except this request of the user.
    caps: dict[int, int] = {}  # The characters that each shortened result keeps.
    details: tuple[str, ...] = ()
    tight: bool = False  # The step that made it freed little room.
    refused_by: str = ""  # The model that refused more, if that is why it was made.
    # What it was made for:
    length: int = 0  # A chat that has gone back has room for more.
    seen: int = 0
    digest: bytes = b""
    summary_at: datetime | None = None
    budget: int = 0


class Claim(Struct, kw_only=True, frozen=True):
    """A fold that is running or, with an `error`, one that failed and is backing off."""

    id: str
    covers: int
    digest: bytes
    until: float
    manual: bool = False
    failures: int = 0
    error: Reason | None = None


class Record(Struct, kw_only=True):
    """Each list is oldest first."""

    epoch: str = ""  # New each time the record is created. Empty when none is stored.
    cleared: Marker | None = None
    summaries: list[Summary] = []
    layouts: list[Layout] = []
    claims: list[Claim] = []

    def summary(self, transcript: Transcript) -> Summary | None:
        """The summary in use that stands for the most of this transcript."""
        return next((s for s in self._matching(transcript) if not s.ready), None)

    def ready(self, transcript: Transcript) -> Summary | None:
        best = next(iter(self._matching(transcript)), None)
        return best if best and best.ready else None

    def layout(
        self, transcript: Transcript, summary: Summary | None, budget: int, model: str
    ) -> Layout | None:
        for layout in reversed(self.layouts):
            if (
                layout.summary_at == (summary and summary.at)
                and layout.refused_by in ("", model)
                and _alike(layout.budget, budget)
                and layout.length <= len(transcript.body)
                and transcript.opens_with(layout.seen, layout.digest)
            ):
                return layout
        return None

    def claim(self, transcript: Transcript) -> Claim | None:
        claims = reversed(self.claims)
        return next((c for c in claims if transcript.opens_with(c.covers, c.digest)), None)

    def clear(self, marker: Marker) -> None:
        self.cleared, self.summaries, self.layouts, self.claims = marker, [], [], []

    def keep_summary(self, summary: Summary) -> None:
        self.summaries = [*self.summaries, summary][-KEPT:]

    def use(self, summary: Summary) -> None:
        self.summaries = [
            replace(s, ready=False) if s.at == summary.at else s for s in self.summaries
        ]

    def take_costs(self, summary: Summary) -> tuple[bytes, ...]:
        """Only the first to ask gets them."""
        for place, stored in enumerate(self.summaries):
            if stored.at == summary.at:
                self.summaries[place] = replace(stored, costs=())
                return stored.costs
        return ()

    def keep_layout(self, layout: Layout) -> None:
        self.layouts = [*self.layouts, layout][-KEPT:]

    def _matching(self, transcript: Transcript) -> list[Summary]:
        """Best first. A manual summary sets aside those that were written before it."""
        matching = []
        for summary in reversed(self.summaries):
            if transcript.opens_with(summary.covers, summary.digest):
                matching.append(summary)
                if summary.manual:
                    break
        return sorted(matching, key=lambda summary: -summary.covers)


def _alike(one: int, other: int) -> bool:
    return abs(one - other) * 10 <= max(one, other)
