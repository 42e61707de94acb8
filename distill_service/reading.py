"""Which turns the model is shown, and how they are cut into parts that fit its window."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from distill_service.transcript import Transcript, Turn
from distill_service.wording import sentences
from pleat.formats.json_fields import dump
from pleat.formats.openai import ROLE_NAMES
from pleat.models.parts import PartReader

_OVERLAP_TURNS = 2
_OVERLAP_CHARACTERS = 600
_MAX_PIECE_TOKENS = 16_000  # Keeps every step on one piece short, whatever the window.
_LINE_BREAKS = {0x85: "\\u0085", 0x2028: "\\u2028", 0x2029: "\\u2029"}  # JSON leaves these be.


@dataclass(frozen=True, order=True)
class Place:
    turn: int = 0
    character: int = 0


@dataclass(frozen=True)
class Part:
    """`shown` holds turns, or pieces of turns. The user's turns in `finished` end in this part."""

    shown: list[Turn]
    finished: list[Turn]
    end: Place


def to_read(transcript: Transcript, unread: Container[int]) -> list[Turn]:
    """Each unread message of the user, with the assistant's around it and what led to those."""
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


def line(turn: Turn) -> str:
    """One line a turn, its text a JSON string, so that no text can pose as another turn."""
    return f"[{turn.index}] {ROLE_NAMES[turn.role]}: {dump(turn.text).translate(_LINE_BREAKS)}"


def next_part(turns: Sequence[Turn], start: Place, reader: PartReader, tokens: int) -> Part:
    """As much from `start` on as fits in `tokens`, after a little of what came just before."""
    shown = _overlap(turns, start, reader, tokens // 4)
    tokens -= sum(reader.count(line(turn)) + 1 for turn in shown)
    finished, place = [], start
    while place.turn < len(turns):
        turn = turns[place.turn]
        piece, cost = _piece(turn, place.character, reader, min(tokens, _MAX_PIECE_TOKENS))
        end = place.character + len(piece.text)
        if end < len(turn.text) and place > start and tokens < _MAX_PIECE_TOKENS:
            break  # The next part may hold it whole.
        if cost > tokens and place > start:
            break
        shown.append(piece)
        tokens -= cost
        if end < len(turn.text):
            place = Place(place.turn, end)
        else:
            place = Place(place.turn + 1)
            finished += [turn] if turn.by_user else []
    return Part(shown, finished, place)


def _piece(turn: Turn, start: int, reader: PartReader, tokens: int) -> tuple[Turn, int]:
    """The text from `start` that fits, and its cost. A cut falls after a sentence if it can."""
    text = turn.text[start : start + max(1, tokens) * 8]
    while (cost := reader.count(line(replace(turn, text=text))) + 1) > tokens and len(text) > 1:
        text = text[: max(1, int(len(text) * tokens / cost * 0.97))]
    if start + len(text) < len(turn.text) and (ending := sentences(text[len(text) // 2 :]))[1:]:
        text = text[: text.rindex(ending[-1])]
    return replace(turn, text=text), cost


def _overlap(turns: Sequence[Turn], start: Place, reader: PartReader, tokens: int) -> list[Turn]:
    before = list(turns[max(0, start.turn - _OVERLAP_TURNS) : start.turn])
    if start.character:
        turn = turns[start.turn]
        lead_in = turn.text[max(0, start.character - _OVERLAP_CHARACTERS) : start.character]
        before = [replace(turn, text=lead_in)]
    overlap: list[Turn] = []
    for turn in reversed(before):
        tail = _tail(turn, _OVERLAP_CHARACTERS)
        while (cost := reader.count(line(tail)) + 1) > tokens and len(tail.text) > 1:
            tail = _tail(tail, len(tail.text) // 2)
        if cost <= tokens:
            overlap.insert(0, tail)
            tokens -= cost
    return overlap


def _tail(turn: Turn, characters: int) -> Turn:
    return replace(turn, text=turn.text[-characters:])
