"""Turning any wire's chunks into deltas, and in the end into one message. No I/O."""

from collections.abc import Iterable

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject, dump
from pleat.models.calls import Calls
from pleat.models.interface import Delta, ToolCallDelta
from pleat.models.providers.chunks import Broken, Chunk, Piece
from pleat.models.thinking import ThinkSplitter

_MAX_CHARACTERS = 16 << 20
_FAILED = ("error", "abort", "insufficient_system_resource")
_FINISH_REASONS = {
    **dict.fromkeys(("eos", "eos_token", "stop_sequence", "end_turn"), "stop"),
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    "tool_use": "tool_calls",
}
_SIGNATURES = ("thought_signatures", "google")


class Answer:
    """Gathers the chunks of one reply."""

    def __init__(self) -> None:
        self.progress = 0  # Grows with whatever the model writes, and not with keep-alives.
        self.finish_reason = ""
        self.usage: JsonObject = {}
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._splitter = ThinkSplitter()
        self._calls = Calls()
        self._extra: JsonObject = {}

    def add(self, chunks: Iterable[Chunk]) -> Delta | None:
        """One delta for all that has arrived, or None when there is nothing to show."""
        text = reasoning = refusal = ""
        calls: list[ToolCallDelta] = []
        for chunk in chunks:
            if chunk.usage:
                self.usage = chunk.usage
            for choice in chunk.choices or ():
                if piece := choice.delta or choice.message:
                    thought, said = self._read(piece)
                    reasoning += thought
                    text += said
                    refusal += piece.refusal or ""
                    for call in piece.tool_calls or ():
                        calls.append(self._calls.add(call))
                        self.progress += len(calls[-1].id + calls[-1].name + calls[-1].arguments)
                if choice.finish_reason:
                    self.finish_reason = choice.finish_reason
        if self.progress > _MAX_CHARACTERS:
            raise Broken("sent a reply with no end")
        return self._delta(reasoning, text, calls, refusal)

    def end(self) -> Delta | None:
        """Check that the reply is whole, and give what was held back."""
        if self.finish_reason in _FAILED:
            raise Broken(f"gave up on the reply (finish reason {self.finish_reason!r})")
        if not self.finish_reason:
            raise Broken("did not finish the reply" if self.progress else "sent an empty reply")
        return self._delta(*self._splitter.flush(), [], "")

    def finished(self) -> tuple[chat.Message, str, str]:
        """The message, OpenAI's word for why it ended, and the reasoning."""
        message = chat.Message(role=chat.ROLE_ASSISTANT, tool_calls=self._calls.finished())
        if self._refusal:
            self._extra["refusal"] = "".join(self._refusal)
        if self._text or not (message.tool_calls or self._refusal):
            message.content = "".join(self._text)
        if reasoning := "".join(self._reasoning):
            self._extra["reasoning_content"] = reasoning
        if self._extra:
            message.extra_json = dump(self._extra)
        reason = _FINISH_REASONS.get(self.finish_reason, self.finish_reason)
        if reason == "stop" and message.tool_calls:
            reason = "tool_calls"
        return message, reason, reasoning

    def _delta(
        self, reasoning: str, text: str, calls: list[ToolCallDelta], refusal: str
    ) -> Delta | None:
        if text:
            self._text.append(text)
        if reasoning:
            self._reasoning.append(reasoning)
        if refusal:
            self._refusal.append(refusal)
        if reasoning or calls or refusal:
            return Delta(text, reasoning, calls, refusal)
        return Delta(text=text) if text else None

    def _read(self, piece: Piece) -> tuple[str, str]:
        reasoning = piece.reasoning_content or piece.reasoning or ""
        text = piece.content or ""
        if isinstance(text, list):  # Mistral's reasoning models stream parts.
            reasoning += "".join(_text_of(part.get("thinking")) for part in text)
            text = _text_of(text)
        self.progress += len(reasoning) + len(text) + len(piece.refusal or "")
        if piece.thinking_blocks:
            self._join_blocks("thinking_blocks", piece.thinking_blocks)
        if piece.reasoning_details:
            self._join_blocks("reasoning_details", piece.reasoning_details)
        if piece.reasoning_items:
            self._add_items("reasoning_items", piece.reasoning_items)
        if piece.annotations:
            self._add_items("annotations", piece.annotations)
        if piece.extra_content or piece.provider_specific_fields:
            self._keep_signatures(piece)
        thought, text = self._splitter.feed(text)
        return reasoning + thought, text

    def _add_items(self, field: str, items: list[JsonObject]) -> None:
        self._extra.setdefault(field, []).extend(items)
        self.progress += len(dump(items))

    def _join_blocks(self, field: str, pieces: list[JsonObject]) -> None:
        """Signed reasoning streams in pieces, and the provider wants each block back whole."""
        blocks = self._extra.setdefault(field, [])
        for piece in pieces:
            self.progress += 1
            last = blocks[-1] if blocks else {}
            same = all(last.get(key) == piece.get(key) for key in ("type", "index"))
            if not (last and same) or last.get("signature") or last.get("data"):
                blocks.append(dict(piece))
                continue
            for key, value in piece.items():
                if key in ("thinking", "text", "summary") and isinstance(value, str):
                    last[key] = f"{last.get(key) or ''}{value}"
                elif value:
                    last[key] = value

    def _keep_signatures(self, piece: Piece) -> None:
        for field in "extra_content", "provider_specific_fields":
            for key, value in (getattr(piece, field) or {}).items():
                if key in _SIGNATURES and value:
                    self._extra.setdefault(field, {})[key] = value


def _text_of(parts: object) -> str:
    if not isinstance(parts, list):
        return parts if isinstance(parts, str) else ""
    texts = (part.get("text") for part in parts if isinstance(part, dict))
    return "".join(text for text in texts if isinstance(text, str))
