"""Gemini, on its own API and on Vertex AI."""

import base64
import json

from google.genai import types
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from tests.providers.hosted.signatures import sign
from tests.support.model_server.dialects import OpenAI, event

_SIGNATURE = sign("gemini")
# Google's stand-in for the signature of a call that another model made.
_UNSIGNED = base64.b64encode(b"skip_thought_signature_validator").decode()


class _Request(BaseModel):
    model_config = ConfigDict(
        extra="forbid", alias_generator=to_camel, populate_by_name=True, val_json_bytes="base64"
    )
    contents: list[types.Content]
    system_instruction: types.Content | None = None
    generation_config: types.GenerationConfig | None = None
    tools: list[types.Tool] = []
    service_tier: types.ServiceTier | None = None
    tool_config: types.ToolConfig | None = None


class GenerateContent(OpenAI):
    def problems(self):
        try:
            contents = _Request.model_validate_json(json.dumps(self.call.body)).contents
        except ValidationError as error:
            yield from (f"Invalid JSON payload at {e['loc']}: {e['msg']}" for e in error.errors())
            return
        if (contents[0].role, contents[-1].role) != ("user", "user"):
            yield "Please ensure that the conversation starts and ends with a user turn."
        turn = max(i for i, c in enumerate(contents) if c.role == "user" and _is_request(c))
        calls = []
        for index, content in enumerate(contents):
            if len(calls) != sum(bool(part.function_response) for part in content.parts):
                yield "The function response parts must be as many as the function call parts."
            calls = [part for part in content.parts if part.function_call]
            if calls and index > turn and not calls[0].thought_signature:
                yield "Function call is missing a thought_signature in functionCall parts."
            for signature in filter(None, (part.thought_signature for part in content.parts)):
                if base64.b64encode(signature).decode() not in (_SIGNATURE, _UNSIGNED):
                    yield "Corrupted thought signature."

    def overflow(self, window):
        return (
            f"The input token count ({self.call.tokens}) exceeds the maximum number of tokens "
            f"allowed ({window})."
        )

    def start(self, say, read):
        return _parts([{"text": say.reasoning, "thought": True}]) if say.reasoning else ""

    def text(self, text):
        return _parts([{"text": text}])

    def end(self, say, read, written):
        parts = [{"functionCall": {"name": n, "args": json.loads(a)}} for _, n, a in say.calls]
        parts = parts or [{"text": ""}]
        parts[0]["thoughtSignature"] = _SIGNATURE
        usage = {"promptTokenCount": read, "candidatesTokenCount": written}
        usage["totalTokenCount"] = read + written
        candidate = {"content": {"role": "model", "parts": parts}}
        if say.finish != "stop":  # A failed reply has no content.
            candidate = {}
        candidate["finishReason"] = say.finish.upper()
        return event({"candidates": [candidate], "usageMetadata": usage})


def _is_request(content):
    return not any(part.function_response for part in content.parts)


def _parts(parts):
    return event({"candidates": [{"content": {"role": "model", "parts": parts}}]})
