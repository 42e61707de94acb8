"""All that is stored about one conversation, and which of it holds for a given transcript.

Each entry names, by a digest, the messages that it was made for, so edits and branches need no
bookkeeping. Positions count the body after the clear marker. Times are seconds since 1970.
"""

from datetime import datetime
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from context_service.core.clearing import ClearMarker
from context_service.core.transcript import Transcript
from pleat.errors import Reason
from pleat.models.limits import Ceilings

_PER_BRANCH = 6  # Entries of each kind, so that a chat can go back a few steps.
_IN_ALL = 32


class Entry(Struct, kw_only=True, frozen=True, omit_defaults=True):
    """Holds for any transcript whose first `seen` messages have this `digest`."""

    seen: int = 0
    digest: bytes = b""

    def holds_for(self, transcript: Transcript) -> bool:
        return transcript.opens_with(self.seen, self.digest)


class Summary(Entry, kw_only=True, frozen=True):
    """Stands for the first `covers` messages. `at` is also its identity."""

    covers: int
    upto: int  # The request's index of the last of them, when it was written,
    hidden: int  # and how many cleared messages came before them.
    text: str
    at: datetime
    budget: int  # The prompt size that it was written for.
    instructions: str = ""  # From `Compact`. Later folds follow them too.
    manual: bool = False
    ready: bool = False  # Written, and not yet sent to the model.
    truncated: tuple[int, ...] = ()  # Messages of which the summariser read only a part.
    costs: tuple[bytes, ...] = ()  # Serialised costs that no reply has reported yet.


class Layout(Entry, kw_only=True, frozen=True):
    """The result of a step: what is left out and shortened. While it stays, prompts only grow."""

    summary_at: datetime | None = None
    cut: int = 0  # Messages before this position are not sent,
    pinned: tuple[int, ...] = ()  # except these.
    caps: dict[int, int] = {}  # The characters that each shortened result keeps.
    inserts: dict[str, Any] = {}  # What each insert chose at the step.
    length: int = 0  # The transcript's, then. A chat that has gone back has room for more.
    budget: int = 0  # The prompt size that it was made for.

    @property
    def hides(self) -> bool:
        return bool(self.cut or self.caps)


class Expiring(Entry, kw_only=True, frozen=True):
    since: float = 0
    seconds: float = 0

    def left(self, now: float) -> float:
        """Return the seconds to go. A clock that has stepped back ends them."""
        return max(0.0, self.since + self.seconds - now) if now >= self.since else 0.0


class Folding(Expiring, kw_only=True, frozen=True):
    """A fold that has begun and not finished. After an `error`, its seconds are a back-off."""

    id: str  # The name of its lease.
    slow: bool = False  # It has outlasted a turn's wait, so no turn waits for it again.
    failures: int = 0
    error: Reason | None = None


class Passed(Expiring, kw_only=True, frozen=True):
    """The ceilings under which a model accepted this chat, after rejecting it."""

    model: str
    ceilings: Ceilings


class Signed(Entry, kw_only=True, frozen=True):
    """Signed reasoning holds from a position on, for as long as the prompt has this prefix."""

    prefix: bytes = b""
    valid_from: int = 0


E = TypeVar("E", bound=Entry)


class Checkpoint(Struct, kw_only=True):
    """Each list is oldest first."""

    version: Literal[2] = 2
    used: float = 0
    cleared: ClearMarker | None = None
    summaries: list[Summary] = []
    layouts: list[Layout] = []
    foldings: list[Folding] = []
    passed: list[Passed] = []
    signed: list[Signed] = []

    def usable_summaries(self, transcript: Transcript) -> list[Summary]:
        """List them best first. A manual summary sets aside those that were written before it."""
        usable = []
        for summary in reversed(self.summaries):
            if summary.holds_for(transcript):
                usable.append(summary)
                if summary.manual:
                    break
        return sorted(usable, key=lambda summary: -summary.covers)

    def summary(self, transcript: Transcript) -> Summary | None:
        """Return the summary in use."""
        return next((s for s in self.usable_summaries(transcript) if not s.ready), None)

    def newest_summary(self, transcript: Transcript) -> Summary | None:
        """Return the summary in use or, if there is one, the later one that is ready."""
        return next(iter(self.usable_summaries(transcript)), None)

    def layout(self, transcript: Transcript, summary: Summary | None, budget: int) -> Layout | None:
        for layout in reversed(self.layouts):
            if (
                layout.summary_at == (summary and summary.at)
                and abs(layout.budget - budget) * 10 <= max(layout.budget, budget)
                and layout.length <= len(transcript)
                and layout.holds_for(transcript)
            ):
                return layout
        return None

    def folding(self, transcript: Transcript) -> Folding | None:
        return next((f for f in reversed(self.foldings) if f.holds_for(transcript)), None)

    def ceilings(self, transcript: Transcript, model: str, now: float) -> Ceilings | None:
        fresh = (p for p in reversed(self.passed) if p.model == model and p.left(now))
        return next((p.ceilings for p in fresh if p.holds_for(transcript)), None)

    def clear(self, marker: ClearMarker) -> None:
        self.cleared = marker
        self.summaries, self.layouts, self.foldings, self.passed, self.signed = [], [], [], [], []

    def take_costs(self, summary: Summary, *, use: bool) -> tuple[bytes, ...]:
        """Remove and return the summary's unreported costs, so that they are reported once."""
        for place, stored in enumerate(self.summaries):
            if stored.at == summary.at:
                self.summaries[place] = replace(stored, costs=(), ready=stored.ready and not use)
                return stored.costs
        return ()

    def inherit(self, older: "Checkpoint", transcript: Transcript) -> None:
        """Take on what a shorter start of this chat has stored for it."""
        own = {summary.at for summary in self.summaries}
        theirs = [s for s in older.summaries if s.at not in own and s.holds_for(transcript)]
        self.summaries = sorted(theirs + self.summaries, key=lambda summary: summary.at)
        if not self.used:  # Nothing has been stored under the chat's new name yet.
            for kind in ("layouts", "foldings", "passed", "signed"):
                inherited = [entry for entry in getattr(older, kind) if entry.holds_for(transcript)]
                setattr(self, kind, getattr(self, kind) or inherited)


def kept(entries: list[E], transcript: Transcript) -> list[E]:
    """Drop the oldest entries past the limits. One branch's new ones first replace its own."""
    own = [entry for entry in entries if entry.holds_for(transcript)]
    old = own[:-_PER_BRANCH]
    return [entry for entry in entries if entry not in old][-_IN_ALL:]


def decode(text: str) -> Checkpoint:
    """Read a stored checkpoint of any released format. Raises ValueError if it is none."""
    if text.startswith('{"version"'):
        return _decode(text)
    fields = msgspec.json.decode(text, type=dict[str, Any])  # Format 1 had no version.
    try:
        for summary in fields["summaries"]:
            summary["seen"] = summary["covers"]
        for layout in fields["layouts"]:
            layout["pinned"] = [] if layout["pinned"] is None else [layout["pinned"]]
            layout["inserts"] = {"details": layout["details"]}
    except (KeyError, TypeError) as error:
        raise ValueError("not a checkpoint") from error
    return _decode(msgspec.json.encode(fields))


_decode = msgspec.json.Decoder(Checkpoint).decode
