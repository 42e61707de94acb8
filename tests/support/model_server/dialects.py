"""How each wire spells a reply."""

import json

from tests.support.model_server.script import Call, Json, Refuse, Say


def event(data: Json, name: str = "") -> str:
    return (f"event: {name}\n" if name else "") + f"data: {json.dumps(data)}\n\n"


class OpenAI:
    content_type = "text/event-stream"

    def __init__(self, call: Call, fingerprint: str | None = None) -> None:
        self.call = call
        self.fingerprint = fingerprint

    def overflow(self, window: int) -> str:
        prompt, output = self.call.tokens, self.call.max_tokens or 0
        return (
            f"This model's maximum context length is {window} tokens. However, you requested "
            f"{prompt + output} tokens ({prompt} in the messages, {output} in the completion)."
        )

    def error(self, refuse: Refuse) -> Json:
        return {"error": {"message": refuse.message, "code": refuse.status}}

    def error_event(self, refuse: Refuse) -> str:
        return event(self.error(refuse))

    def start(self, say: Say, read: int) -> str:
        opening = self._delta({"role": "assistant", "content": ""})
        return opening + (
            self._delta({"reasoning_content": say.reasoning}) if say.reasoning else ""
        )

    def text(self, text: str) -> str:
        return self._delta({"content": text})

    def end(self, say: Say, read: int, written: int) -> str:
        out = self._delta({"refusal": say.refusal}) if say.refusal else ""
        out += self._delta({"annotations": say.annotations}) if say.annotations else ""
        for index, (id_, name, arguments) in enumerate(say.calls):
            function = {"name": name, "arguments": arguments[:5]}
            first = {"index": index, "id": id_, "type": "function", "function": function}
            rest = {"index": index, "function": {"arguments": arguments[5:]}}
            out += self._delta({"tool_calls": [first]}) + self._delta({"tool_calls": [rest]})
        out += self._delta({}, "tool_calls" if say.calls and say.finish == "stop" else say.finish)
        if say.usage and self.call.body.get("stream_options", {}).get("include_usage"):
            usage: Json = {"prompt_tokens": read, "completion_tokens": written}
            usage["prompt_tokens_details"] = {"cached_tokens": say.cached_tokens}
            out += event({"id": "1", "choices": [], "usage": usage})
        return out + "data: [DONE]\n\n"

    def _delta(self, delta: Json, finish: str | None = None) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        head = {"id": "1", "created": 1, "model": "m", "system_fingerprint": self.fingerprint}
        return event(head | {"choices": [choice]})


class Ollama(OpenAI):
    content_type = "application/x-ndjson"

    def overflow(self, window: int) -> str:
        return "the input length exceeds the context length"

    def error(self, refuse: Refuse) -> Json:
        return {"error": refuse.message}

    def error_event(self, refuse: Refuse) -> str:
        return json.dumps(self.error(refuse)) + "\n"

    def start(self, say: Say, read: int) -> str:
        return self._line({"thinking": say.reasoning}) if say.reasoning else ""

    def text(self, text: str) -> str:
        return self._line({"content": text})

    def end(self, say: Say, read: int, written: int) -> str:
        out = ""
        for id_, name, arguments in say.calls:
            function = {"name": name, "arguments": json.loads(arguments)}
            out += self._line({"tool_calls": [{"id": id_, "function": function}]})
        usage = {"prompt_eval_count": read, "eval_count": written} if say.usage else {}
        return out + self._line({}, done=True, done_reason=say.finish, **usage)

    def _line(self, message: Json, **fields: object) -> str:
        message = {"role": "assistant", "content": ""} | message
        return json.dumps({"message": message, "done": False} | fields) + "\n"


def stop_reason(say: Say) -> str:
    """Anthropic's and Bedrock's word for why a reply ended."""
    words = {"stop": "tool_use" if say.calls else "end_turn", "length": "max_tokens"}
    return words.get(say.finish, say.finish)


class Anthropic(OpenAI):
    def overflow(self, window: int) -> str:
        sizes = f"{self.call.tokens} + {self.call.max_tokens} > {window}"
        return f"input length and `max_tokens` exceed context limit: {sizes}"

    def error(self, refuse: Refuse) -> Json:
        kind = "api_error" if refuse.status >= 500 else "invalid_request_error"
        return {"type": "error", "error": {"type": kind, "message": refuse.message}}

    def error_event(self, refuse: Refuse) -> str:
        return event(self.error(refuse), "error")

    def start(self, say: Say, read: int) -> str:
        message: Json = {"id": "1", "type": "message", "role": "assistant", "content": []}
        if say.usage:
            fresh, cached = read - say.cached_tokens, say.cached_tokens
            message["usage"] = {"input_tokens": fresh, "cache_read_input_tokens": cached}
        out = self._typed("message_start", message=message)
        if say.reasoning:
            out += self._open(0, type="thinking", thinking="")
            for piece in say.reasoning[:3], say.reasoning[3:]:
                out += self._more(0, type="thinking_delta", thinking=piece)
            out += self._more(0, type="signature_delta", signature=say.signature)
            out += self._typed("content_block_stop", index=0)
        return out + self._open(1, type="text", text="")

    def text(self, text: str) -> str:
        return self._more(1, type="text_delta", text=text)

    def end(self, say: Say, read: int, written: int) -> str:
        out = self._typed("content_block_stop", index=1)
        for index, (id_, name, arguments) in enumerate(say.calls, 2):
            out += self._open(index, type="tool_use", id=id_, name=name, input={})
            out += self._more(index, type="input_json_delta", partial_json=arguments)
            out += self._typed("content_block_stop", index=index)
        reason = stop_reason(say)
        usage = {"usage": {"output_tokens": written}} if say.usage else {}
        out += self._typed("message_delta", delta={"stop_reason": reason}, **usage)
        return out + self._typed("message_stop")

    def _open(self, index: int, **block: object) -> str:
        return self._typed("content_block_start", index=index, content_block=block)

    def _more(self, index: int, **delta: object) -> str:
        return self._typed("content_block_delta", index=index, delta=delta)

    def _typed(self, name: str, **fields: object) -> str:
        return event({"type": name, **fields}, name)
