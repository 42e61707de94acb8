"""Which turns the model is shown, and how they are cut into chunks that fit its window."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from distill_service.core.evidence import sentence_ends
from distill_service.core.transcript import Transcript, Turn

_OVERLAP_TURNS = 2
_OVERLAP_CHARACTERS = 600
_MAX_PIECE_TOKENS = 16_000  # Keeps every step on one piece short, whatever the window.


class Tokens(Protocol):
    def count(self, text: str) -> int: ...
    def head(self, text: str, tokens: int) -> str: ...


@dataclass(frozen=True, order=True)
class Position:
    turn: int = 0
    character: int = 0


@dataclass(frozen=True)
class Chunk:
    shown: list[Turn]  # Turns, or pieces of turns.
    finished: list[Turn]  # The user's turns that end in this chunk.
    end: Position


def to_read(transcript: Transcript, unread: Container[int]) -> list[Turn]:
    """Return each unread message of the user, the assistant's around it, and what led to those."""
    wanted: list[Turn] = []
    since_user: list[Turn] = []
    following = False
    for turn in transcript.turns.values():
        if turn.index in unread:
            wanted += [*since_user, turn]
            since_user, following = [], True
        elif turn.by_user:
            since_user, following = [_tail(turn, _OVERLAP_CHARACTERS)], False
        else:
            (wanted if following else since_user).append(turn)
    return wanted


def next_chunk(turns: Sequence[Turn], start: Position, tokens: Tokens, room: int) -> Chunk:
    """Return as much from `start` on as fits in `room`, after a little of what came just before."""
    shown = _overlap(turns, start, tokens, room // 4)
    room -= sum(_cost(turn, tokens) for turn in shown)
    finished, position = [], start
    while position.turn < len(turns):
        turn = turns[position.turn]
        piece = _piece(turn, position.character, tokens, min(room, _MAX_PIECE_TOKENS))
        cost, end = _cost(piece, tokens), position.character + len(piece.text)
        cut_to_fit = end < len(turn.text) and room < _MAX_PIECE_TOKENS
        if position > start and (cut_to_fit or cost > room):
            break  # The next chunk may hold it whole.
        shown.append(piece)
        room -= cost
        if end < len(turn.text):
            position = Position(position.turn, end)
        else:
            position = Position(position.turn + 1)
            finished += [turn] if turn.by_user else []
    return Chunk(shown, finished, position)


def _piece(turn: Turn, start: int, tokens: Tokens, room: int) -> Turn:
    """Return the text from `start` that fits. A cut falls after a sentence if it can."""
    room -= _cost(replace(turn, text=""), tokens)
    text = tokens.head(turn.text[start : start + _MAX_PIECE_TOKENS * 8], room)
    if start + len(text) < len(turn.text):
        text = text[: max((e for e in sentence_ends(text) if e > len(text) // 2), default=None)]
    return replace(turn, text=text)


def _overlap(turns: Sequence[Turn], start: Position, tokens: Tokens, room: int) -> list[Turn]:
    before = list(turns[max(0, start.turn - _OVERLAP_TURNS) : start.turn])
    if start.character:
        turn = turns[start.turn]
        lead_in = turn.text[max(0, start.character - _OVERLAP_CHARACTERS) : start.character]
        before = [replace(turn, text=lead_in)]
    overlap: list[Turn] = []
    for turn in reversed(before):
        tail = _tail(turn, _OVERLAP_CHARACTERS)
        while (cost := _cost(tail, tokens)) > room and len(tail.text) > 1:
            tail = _tail(tail, len(tail.text) // 2)
        if cost <= room:
            overlap.insert(0, tail)
            room -= cost
    return overlap


def _cost(turn: Turn, tokens: Tokens) -> int:
    return tokens.count(turn.line) + 1


def _tail(turn: Turn, characters: int) -> Turn:
    return replace(turn, text=turn.text[-characters:])
