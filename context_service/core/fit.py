"""The inputs of one attempt, and what each message would cost in it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from context_service.core.budget import Budget
from context_service.core.checkpoint import Checkpoint, Layout, Summary
from context_service.core.notes import Notes
from context_service.core.passages import Passages
from context_service.core.shorten import UNCUT, Focus, shorten
from context_service.core.stretch import Settled
from context_service.core.transcript import Item, Transcript
from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from pleat.formats.text import text_of
from pleat.models.calibration import Scale
from pleat.models.limits import ModelLimits
from pleat.models.tokens import Size, Tokenizer

_FOCUS = 1000  # Characters of a request, or of a call, that say what to look for.
_MOST_SIZES = 2000
_FILLER = Size(8)  # What a repair may add to the smallest prompt.

_Shortening = tuple[bytes, int, bytes, int]  # The result, its cap, the request and the call.


class Quoted(NamedTuple):
    """A block of quotes, which holds for as long as what `key` names stays the same."""

    key: object = None
    text: str = ""
    positions: Sequence[int] = ()
    lines: Sequence[int] = ()


@dataclass
class Workspace:
    """Work on one conversation that its next turn would otherwise repeat. Only ever a cache."""

    passages: Passages = field(default_factory=Passages)
    shortened: dict[_Shortening, Item] = field(default_factory=dict)
    values: dict[bytes, dict[str, float]] = field(default_factory=dict)  # The last step's details.
    settled: Settled = field(default_factory=Settled)
    sizes: dict[tuple[str, int], Size] = field(default_factory=dict)  # By tokenizer and text.
    lines: dict[bytes, Sequence[int]] = field(default_factory=dict)  # Of the last prompt.
    history: Quoted = field(default_factory=Quoted)
    recalled: Quoted = field(default_factory=Quoted)

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds."""
        texts = sum(300 + item.note.bytes for item in self.shortened.values())
        texts += 2 * (len(self.history.text) + len(self.recalled.text))
        hashes = 300 * len(self.sizes) + sum(150 + 8 * len(each) for each in self.lines.values())
        texts += 150 * (len(self.values) + sum(map(len, self.values.values())))
        # Only a repair copies a message, and counting each one's bytes would take a pass.
        settled = self.settled.stretch
        copies = 16 * len(settled.items) + (settled.bytes if settled.repairs else 0)
        return self.passages.size + texts + hashes + copies


@dataclass
class Fit:
    """Everything that one attempt is planned from. Costs are in the model's tokens."""

    prompt: context.Prompt
    transcript: Transcript
    checkpoint: Checkpoint
    limits: ModelLimits
    tokenizer: Tokenizer
    notes: Notes
    workspace: Workspace
    recall: bool

    def __post_init__(self) -> None:
        transcript, scale = self.transcript, self.limits.scale
        self.shortened: dict[_Shortening, Item] = {}
        self._focus = cache(Focus)
        self._requests: dict[int, tuple[bytes, str]] = {}
        # A text of several windows can never be sent, so its count stops early, as an estimate.
        self._enough = scale.most_tokens_in(max(self.limits.window, self.limits.firm_window or 0))
        self.tools = self.notes.of_tools(self.prompt.tools, self.tokenizer)
        self.required = transcript.request[-1:]
        uncut = [*transcript.system, *(transcript.body[p] for p in self.required)]
        sizes = [self.tools.size or Size(0), _FILLER, *map(self.size, uncut)]
        floor, plain = sum(map(scale.weigh, sizes)), sum(map(Scale().weigh, sizes))
        self.budget = Budget.of(self.limits, floor, plain, self.prompt.max_output_tokens or None)

    def size(self, item: Item) -> Size:
        note = item.note
        size = note.size
        if (
            size is None
            or note.tokenizer is not self.tokenizer
            or (note.counted_to < self._enough and note.counted_to < size.tokens)
        ):
            size = self.tokenizer.message_size(self.transcript.message(item), self._enough)
            note.size, note.tokenizer, note.counted_to = size, self.tokenizer, self._enough
        return size

    def cost(self, item: Item) -> int:
        return self.limits.scale.weigh(self.size(item))

    def count(self, text: str) -> int:
        return self.limits.scale.weigh(self.text_size(text))

    def text_size(self, text: str) -> Size:
        """Count an insert's text, or a piece of it. The next turn asks for much of it again."""
        sizes, key = self.workspace.sizes, (self.tokenizer.name, hash(text))
        if (size := sizes.get(key)) is None:
            if len(sizes) >= _MOST_SIZES:
                sizes.clear()
            size = sizes[key] = self.tokenizer.size(text)
        return size

    def made(self, index: int, message: chat.Message) -> Item:
        """Wrap a message that Pleat made from, or for, the request's message at `index`."""
        return Item(index, self.notes.of(message, index), message)

    def item(self, position: int, cap: int | None = None, length: int | None = None) -> Item:
        """Return a message, shortened to `cap` characters by a step at this transcript `length`.

        What survives depends on the request at that step, so it stays the same on later turns.
        """
        transcript = self.transcript
        item = transcript.body[position]
        if cap is None or item.note.length <= cap < UNCUT:
            return item
        asked, request = self._request_at(length or len(transcript))
        caller, number = transcript.call_of(position) or (None, 0)
        read = 0 if caller is None else transcript.body[caller].note.reads[number]
        key = item.note.key, cap, asked, read
        short = self.shortened.get(key) or self.workspace.shortened.get(key)
        if short is None:
            call = "" if caller is None else transcript[caller].tool_calls[number].arguments
            message = transcript[position]
            shorter = shorten(message, cap, self._focus(f"{request}\n{call[:_FOCUS]}"))
            short = item if shorter is message else self.made(item.index, shorter)
        self.shortened[key] = short
        return item if short.rewritten is None else Item(item.index, short.note, short.rewritten)

    def truncated(self, layout: Layout) -> list[int]:
        """List the positions of the results that have lost more than their white space."""
        caps = ((position, cap) for position, cap in layout.caps.items() if cap < UNCUT)
        return [p for p, cap in caps if self.item(p, cap, layout.length).rewritten is not None]

    def summary_in(self, layout: Layout) -> Summary | None:
        return next((s for s in self.checkpoint.summaries if s.at == layout.summary_at), None)

    def dropped(self, layout: Layout) -> list[int]:
        """List the positions that the layout leaves out with no summary for them."""
        summary = self.summary_in(layout)
        start = summary.covers if summary else 0
        dropped = list(range(start, layout.cut))
        for position in reversed(layout.pinned):
            if start <= position < layout.cut:
                del dropped[position - start]
        return dropped

    def _request_at(self, length: int) -> tuple[bytes, str]:
        if length not in self._requests:
            run = next(self.transcript.user_runs(length), range(0))
            text = "\n".join(text_of(self.transcript[p])[-_FOCUS:] for p in run[-2:])
            self._requests[length] = self.transcript.digest(run.stop, run.start), text
        return self._requests[length]


@dataclass(frozen=True)
class Fold:
    """A request to summarise the first `covers` messages in about `tokens`."""

    previous: Summary | None
    covers: int
    tokens: int
    budget: int  # The prompt size that it is for.

    @classmethod
    def of(cls, fit: Fit, previous: Summary | None, covers: int) -> "Fold":
        budget = fit.budget
        # One that a count of messages or images forced says nothing about how many tokens fit.
        written_for = 0 if budget.counted_ceilings else budget.usual
        return cls(previous, covers, budget.for_summary, written_for)
