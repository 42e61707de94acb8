"""A call's transcript together with its checkpoint, and the caches that make opening one cheap."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from cachetools import TTLCache

from context_service.core.checkpoint import Checkpoint
from context_service.core.fit import Workspace
from context_service.core.notes import Notes
from context_service.core.transcript import Outline, Transcript
from context_service.store import Key, Store
from pleat.chat.v1 import chat_pb2 as chat
from pleat.errors import PleatError, Reason
from pleat.formats import prefixes
from pleat.threads import Threads

T = TypeVar("T")
Spare = tuple[str, int, int]  # A model and its window, and the tokens that a prompt left of it.
QUICK_BYTES = 32_000  # Reading and counting this much takes a few milliseconds.
_QUICK_MESSAGES = 2500  # And so does a pass over this many.
_OUTLINE_BYTES = 500  # For each message, with its note.
_MOST_OUTLINES, _MOST_WORKSPACES = 64 << 20, 256 << 20
_MOST_FOR_ONE = _MOST_WORKSPACES // 4
_WORKSPACE_SECONDS = 600


@dataclass
class Seen:
    """What one turn leaves for the next, which sends the same bytes and some more."""

    outline: Outline
    spare: Spare = ("", 0, 0)


_NOTHING = Seen(Outline())


@dataclass
class Conversation:
    """`transcript` holds no cleared message, so nothing that is given it can send or store one."""

    scope: chat.Scope
    id: str
    key: Key
    whole: Transcript
    checkpoint: Checkpoint
    fence: int
    store: Store
    size: int  # In bytes,
    new: int  # and how many of them no earlier turn has read.
    seen: Seen
    last_spare: Spare

    def __post_init__(self) -> None:
        marker = self.checkpoint.cleared
        self.transcript = self.whole.after(marker.hides(self.whole) if marker else 0)

    @property
    def labels(self) -> dict[str, str]:
        return {"tenant": self.key.tenant, "user": self.key.user, "conversation_id": self.id}

    async def reloaded(self) -> "Conversation":
        checkpoint, _ = await self.store.load(self.key, self.whole)
        fresh = replace(self, checkpoint=checkpoint)
        if self.transcript and not fresh.transcript:  # A Clear took the very request.
            raise superseded()
        return fresh

    async def update(self, change: Callable[[Checkpoint], T]) -> T:
        """Change the checkpoint. Raises SUPERSEDED if a Clear or Forget came meanwhile."""
        seen = self.checkpoint.cleared

        def unless_cleared(checkpoint: Checkpoint) -> T:
            if (checkpoint.cleared and checkpoint.cleared.at) != (seen and seen.at):
                raise superseded()
            return change(checkpoint)

        updating = self.store.update(self.key, self.whole, self.fence, unless_cleared)
        self.checkpoint, result = await updating
        return result


def superseded() -> PleatError:
    message = "A Clear, a Forget or a Compact overtook this call, so nothing was stored."
    return PleatError(Reason.SUPERSEDED, message)


class Conversations:
    """Opens conversations, paying only for the messages that this process has not seen."""

    def __init__(self, store: Store, threads: Threads) -> None:
        self.notes = Notes()
        self._store = store
        self._threads = threads
        self._seen = prefixes.Prefixes[Seen](_MOST_OUTLINES)
        self._workspaces: TTLCache[tuple[str, str, str], Workspace] = TTLCache(
            _MOST_WORKSPACES, _WORKSPACE_SECONDS, getsizeof=lambda workspace: workspace.size + 2000
        )

    async def open(self, given: chat.Conversation) -> Conversation:
        scope, messages, data = given.scope, given.messages, given.SerializeToString()
        owner = scope.tenant, scope.user
        known, last = self._seen.get(owner, data) or (0, _NOTHING)
        new = len(data) - known if len(messages) <= _QUICK_MESSAGES else len(data)
        read = partial(last.outline.extended, messages, self.notes)
        if new <= QUICK_BYTES:
            outline, fence = read(), None
        else:  # A Forget may come while the thread runs, so the fence is read first.
            fence = await self._store.fence()
            outline = await self._threads.run(scope, read)
        seen = Seen(outline)
        self._seen.put(owner, data, seen, _OUTLINE_BYTES * (len(messages) + 1))
        whole = Transcript(messages, outline)
        key = Key.of(given, whole)
        checkpoint, later_fence = await self._store.load(key, whole)
        fence = later_fence if fence is None else fence
        return Conversation(
            scope,
            given.id,
            key,
            whole,
            checkpoint,
            fence,
            self._store,
            len(data),
            new,
            seen,
            last.spare,
        )

    def workspace(self, key: Key) -> Workspace:
        """Return the conversation's workspace. A chat with no id takes it along to a new name."""
        if (workspace := self._workspaces.get(key.row)) is None:
            earlier = (self._workspaces.pop((*key[:2], name), None) for name in key.names[1:])
            workspace = self._workspaces[key.row] = next(filter(None, earlier), None) or Workspace()
        return workspace

    def weigh(self, key: Key, workspace: Workspace) -> None:
        """Note a workspace's new size. One that a `Forget` has dropped meanwhile stays dropped."""
        if self._workspaces.pop(key.row, None) is workspace and 0 < workspace.size < _MOST_FOR_ONE:
            self._workspaces[key.row] = workspace

    def forget(self, start_of_key: tuple[str, ...]) -> None:
        prefixes.forget(*start_of_key[:2])
        for row in [row for row in self._workspaces if row[: len(start_of_key)] == start_of_key]:
            self._workspaces.pop(row, None)

    def expire(self) -> None:
        """Free what has timed out. This is how a `Forget` on another replica reaches these."""
        prefixes.expire()
        self._workspaces.expire()
