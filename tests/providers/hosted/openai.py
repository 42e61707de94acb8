"""OpenAI's two APIs, which Azure serves too."""

import json

from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.providers.hosted.sdk_types import mismatches
from tests.providers.hosted.signatures import sign
from tests.support.model_server.dialects import OpenAI, event

_REASONING = sign("openai")


class ChatCompletions(OpenAI):
    """A reasoning model on `/chat/completions`."""

    def problems(self):
        body = self.call.body
        yield from _sampling_problems(body)
        if "max_tokens" in body:
            yield (
                "Unsupported parameter: 'max_tokens' is not supported with this model. "
                "Use 'max_completion_tokens' instead."
            )
        if body.get("tools") and body.get("reasoning_effort") != "none":
            yield (
                "Function tools with reasoning_effort are not supported for this model in "
                "/v1/chat/completions. Please use /v1/responses instead."
            )
        yield from mismatches(body, CompletionCreateParamsStreaming)
        unanswered = set()
        for message in body["messages"]:
            if message["role"] == "tool" and message["tool_call_id"] not in unanswered:
                yield "A message with role 'tool' must answer a preceding message with 'tool_calls'"
            elif message["role"] == "tool":
                unanswered.remove(message["tool_call_id"])
            elif unanswered:
                yield "A message with 'tool_calls' must be followed by a tool message for each"
            else:
                unanswered = {call["id"] for call in message.get("tool_calls", ())}
                yield from _long_ids(unanswered, 40)

    def start(self, say, read):
        return self._delta({"role": "assistant", "content": ""})  # This API hides its reasoning.


class Responses(OpenAI):
    """The same model on `/responses`."""

    def problems(self):
        body = self.call.body
        yield from _sampling_problems(body)
        yield from mismatches(
            body | {"input": list(map(_as_output, body["input"]))}, ResponseCreateParamsStreaming
        )
        items = body["input"]
        calls = [item["call_id"] for item in items if item.get("type") == "function_call"]
        results = [item["call_id"] for item in items if item.get("type") == "function_call_output"]
        if sorted(calls) != sorted(results):
            yield "No tool output found for function call"
        yield from _long_ids(calls, 64)
        for item in items:
            if item.get("type") == "reasoning" and item.get("encrypted_content") != _REASONING:
                yield f"The encrypted content for item {item.get('id')} could not be verified."

    def start(self, say, read):
        self._output, self._said = [], ""
        out = self._typed("created", response=self._response("in_progress"))
        if say.reasoning:
            item = {"type": "reasoning", "id": f"rs_{self.call.tokens}", "summary": []}
            if "reasoning.encrypted_content" in self.call.body.get("include", ()):
                item["encrypted_content"] = _REASONING
            out += self._added(item) + self._done(item)
        return out + (self._added(self._message()) if say.text else "")

    def text(self, text):
        self._said += text
        at = {"item_id": "msg_1", "output_index": len(self._output), "content_index": 0}
        return self._typed("output_text.delta", delta=text, **at)

    def end(self, say, read, written):
        out = ""
        at = {"item_id": "msg_1", "output_index": len(self._output), "content_index": 0}
        if say.refusal:
            out += self._typed("refusal.delta", delta=say.refusal, **at)
        for index, cited in enumerate(say.annotations):
            fields = {"annotation": {"type": "url_citation", **cited["url_citation"]}}
            out += self._typed(
                "output_text.annotation.added", annotation_index=index, **at | fields
            )
        out += self._done(self._message()) if say.text else ""
        for id_, name, arguments in say.calls:
            item = {"type": "function_call", "id": f"fc_{id_}", "call_id": id_, "name": name}
            at = {"item_id": item["id"], "output_index": len(self._output)}
            out += self._added(item | {"arguments": ""})
            out += self._typed("function_call_arguments.delta", delta=arguments, **at)
            out += self._done(item | {"arguments": arguments})
        usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
        return out + self._typed("completed", response=self._response("completed", usage=usage))

    def _message(self):
        content = [{"type": "output_text", "text": self._said, "annotations": []}]
        return {"type": "message", "id": "msg_1", "role": "assistant", "content": content}

    def _added(self, item):
        return self._typed("output_item.added", output_index=len(self._output), item=item)

    def _done(self, item):
        self._output.append(item)
        return self._typed("output_item.done", output_index=len(self._output) - 1, item=item)

    def _response(self, status, **fields):
        head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
        return head | {"status": status, "output": self._output, **fields}

    def _typed(self, name, **fields):
        return event({"type": f"response.{name}", **fields}, f"response.{name}")


def _as_output(item):
    """Fill in what the SDK's type for a past reply requires, and the API itself does not."""
    if item.get("role") != "assistant" or isinstance(item["content"], str):
        return item
    content = [{"annotations": []} | part for part in item["content"]]
    return {"id": "msg_1", "status": "completed", "type": "message"} | item | {"content": content}


def _sampling_problems(body):
    for name in "temperature", "top_p":
        if body.get(name, 1) != 1:
            yield f"Unsupported value: '{name}' does not support {json.dumps(body[name])}"


def _long_ids(ids, most):
    return (f"Invalid id: string too long, maximum length {most}" for i in ids if len(i) > most)
