"""LiteLLM, set up to contact only the model's server and to lose nothing that the server says.

Importing this changes the whole process, so only the child does.
"""

import logging
import os
import warnings
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import httpx

from pleat.formats.json_fields import JsonObject
from pleat.models.providers.chunks import Declined
from pleat.models.providers.http import declined
from pleat.models.tokens import tokenizer_folder

VARIABLES = {
    "LITELLM_MODE": "PRODUCTION",  # Loads no .env file.
    "LITELLM_RUST": "False",  # Its Rust client would bypass the hooks below.
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "TIKTOKEN_CACHE_DIR": str(tokenizer_folder()),
    "MAX_IMAGE_URL_DOWNLOAD_SIZE_MB": "0",  # Fetches no URL that a message holds.
    "REPEATED_STREAMING_CHUNK_LIMIT": str(2**31),
    "AIOHTTP_CONNECTOR_LIMIT": str(2**31),
    "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": str(2**31),
}
os.environ.update(VARIABLES)  # LiteLLM reads these as it is imported.

# ruff: noqa: E402
import litellm as litellm
from litellm.completion_extras.litellm_responses_transformation.transformation import (
    OpenAiResponsesToChatCompletionStreamIterator as ResponsesReader,
)
from litellm.litellm_core_utils.core_helpers import _FINISH_REASON_MAP
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.responses.bridge_check import chat_request_ends_in_responses_api
from litellm.types.utils import Delta

_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key", "x-amz-security-token")
# LiteLLM would report these as an ordinary stop, or as the output limit.
_FINISH_REASONS = {
    **dict.fromkeys(("MALFORMED_FUNCTION_CALL", "MALFORMED_RESPONSE"), "error"),
    **dict.fromkeys(("UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "ERROR", "error"), "error"),
    **dict.fromkeys(("malformed_model_output", "malformed_tool_use"), "error"),
    "model_context_window_exceeded": "model_context_window_exceeded",
}


@dataclass
class Exchange:
    """What the HTTP client's hooks share with the call that they serve."""

    keyless: bool
    declined: Declined | None = None


current_exchange: ContextVar[Exchange] = ContextVar("exchange")


def set_up() -> None:
    logging.disable()  # Its log lines and warnings quote prompts and keys.
    warnings.simplefilter("ignore")
    litellm.suppress_debug_info = True
    litellm.disable_token_counter = True
    litellm.disable_hf_tokenizer_download = True
    litellm.disable_anthropic_gemini_context_caching_transform = True
    _FINISH_REASON_MAP.update(_FINISH_REASONS)
    # It would wait for the whole reply from a deployment whose name it does not know.
    litellm.utils.supports_native_streaming = lambda *_, **__: True
    _hook_clients()
    _keep_refusals_and_citations()
    _use_current_output_format()


def needs_responses(arguments: JsonObject) -> bool:
    """Tell, by LiteLLM's rule, whether a request works only on OpenAI's Responses API."""
    return bool(chat_request_ends_in_responses_api(arguments))


def _hook_clients() -> None:
    create_client = AsyncHTTPHandler.create_client

    def hooked_client(*arguments: Any, **options: Any) -> httpx.AsyncClient:
        client: httpx.AsyncClient = create_client(*arguments, **options)
        client.event_hooks = {"request": [_remove_keys], "response": [_keep_rejection]}
        return client

    # No one client can be passed in: each provider wants its own kind.
    AsyncHTTPHandler.create_client = hooked_client
    litellm.aclient_session = AsyncHTTPHandler().client  # For those called with OpenAI's SDK.


async def _remove_keys(request: httpx.Request) -> None:
    if current_exchange.get().keyless:
        for name in _KEY_HEADERS:
            request.headers.pop(name, None)


async def _keep_rejection(response: httpx.Response) -> None:
    """Keep the status and the body, which LiteLLM's exceptions lose. Redirects end here too."""
    if response.status_code >= 300:
        error = await declined(response.status_code, response.headers, response.aiter_bytes())
        current_exchange.get().declined = error
        raise error


def _keep_refusals_and_citations() -> None:
    """Stop LiteLLM from dropping refusals and citations, or turning a refusal into content."""
    has_output = litellm.CustomStreamWrapper.is_chunk_non_empty
    translate = ResponsesReader.chunk_parser

    def has_output_or_refusal(
        self: Any, completion_obj: Any, model_response: Any, response_obj: Any
    ) -> bool:
        original = response_obj.get("original_chunk")
        refuses = original and any(getattr(c.delta, "refusal", None) for c in original.choices)
        return bool(refuses or has_output(self, completion_obj, model_response, response_obj))

    def translate_all(self: Any, chunk: Any) -> Any:
        translated = translate(self, chunk)
        match chunk if isinstance(chunk, dict) else chunk.model_dump():
            case {"type": "response.refusal.delta", "delta": refusal}:
                translated.choices[0].delta = Delta(refusal=refusal)
            case {"annotation": {"type": "url_citation", **citation}}:
                annotation = {"type": "url_citation", "url_citation": citation}
                translated.choices[0].delta = Delta(annotations=[annotation])
        return translated

    litellm.CustomStreamWrapper.is_chunk_non_empty = has_output_or_refusal
    ResponsesReader.chunk_parser = translate_all


def _use_current_output_format() -> None:
    """Send Anthropic a schema in `output_config`, as its SDK does now."""
    transform = litellm.AnthropicConfig.transform_request

    def transform_request(self: Any, *arguments: Any, **options: Any) -> JsonObject:
        body: JsonObject = transform(self, *arguments, **options)
        if type(self) is litellm.AnthropicConfig and "output_format" in body:
            config = body.get("output_config") or {}
            body["output_config"] = config | {"format": body.pop("output_format")}
        return body

    litellm.AnthropicConfig.transform_request = transform_request
