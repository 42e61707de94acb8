"""A middleware for LangChain's agents, which fits each model call to the model's window.

    agent = create_agent(model, tools, middleware=[PleatMiddleware()])

It changes only what the model is sent. The agent's state keeps every message.
"""

import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core import exceptions
from langchain_core.messages import (
    BaseMessage,
    SystemMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.config import get_config

from pleat.client import Client, Fitted, PleatError, PromptOptions, Reason, SyncClient, Tls
from pleat.formats.json_fields import JsonObject, dump
from pleat.integrations import TIMEOUT_SECONDS, connection_settings, external_name, is_callers_fault

# LiteLLM's names for the providers that LangChain calls something else.
_PROVIDERS = {
    "amazon_bedrock": "bedrock",
    "fireworks": "fireworks_ai",
    "google_genai": "gemini",
    "google_vertexai": "vertex_ai",
    "ollama": "ollama_chat",
    "together": "together_ai",
}
_ADDRESS_FIELDS = ("openai_api_base", "azure_endpoint", "anthropic_api_url", "base_url")


class PleatMiddleware(AgentMiddleware):
    """Fits requests through the context service at `address`, or else at `PLEAT_ADDRESS`.

    A run's `configurable` names the conversation with `thread_id`, and its owner with `tenant` and
    `user_id`. `window` is for a model whose profile gives none. Put the middleware last in the
    list, so that it sees what the others have added.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        token: str | None = None,
        tls: Tls | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__()
        address, token = connection_settings(address, token)
        self._blocking = SyncClient(address, token=token, tls=tls, timeout=TIMEOUT_SECONDS)
        self._client = Client(address, token=token, tls=tls, timeout=TIMEOUT_SECONDS)
        self._window = window

    def wrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], ModelResponse]
    ) -> ModelResponse:
        call = _Call(request, self._window)
        client = self._blocking.using(**call.scope)
        while True:  # Pleat ends it, by failing a `Fit` after a few rejections.
            with call.raising_langchains_errors():
                fitted = client.fit(call.messages, rejection=call.rejection, **call.options)
            with call.noting_a_rejection_of(fitted):
                response = handler(call.request_with(fitted))
                break
        with contextlib.suppress(PleatError):  # Usage only makes later counts more exact.
            if usage := _usage_of(response):
                client.report_usage(fitted, usage)
        return response

    async def awrap_model_call(
        self, request: ModelRequest, handler: Callable[[ModelRequest], Awaitable[ModelResponse]]
    ) -> ModelResponse:
        call = _Call(request, self._window)
        client = self._client.using(**call.scope)
        while True:
            with call.raising_langchains_errors():
                fitted = await client.fit(call.messages, rejection=call.rejection, **call.options)
            with call.noting_a_rejection_of(fitted):
                response = await handler(call.request_with(fitted))
                break
        with contextlib.suppress(PleatError):
            if usage := _usage_of(response):
                await client.report_usage(fitted, usage)
        return response


class _Call:
    """One model call in Pleat's terms, and the last rejection of it."""

    def __init__(self, request: ModelRequest, window: int | None) -> None:
        self._request = request
        self._error: Exception | None = None
        self.rejection: tuple[Fitted, int, str] | None = None
        run = get_config().get("configurable", {})
        self.scope: dict[str, Any] = {
            "tenant": str(run.get("tenant") or ""),
            "user": str(run.get("user_id") or ""),
        }
        self.options = _options(request, str(run.get("thread_id") or ""), window)
        self.messages: list[JsonObject] = []
        self._originals: list[BaseMessage | None] = []
        for original in filter(None, [request.system_message, *request.messages]):
            converted = convert_to_openai_messages([original])
            self.messages += converted
            self._originals += [original] if len(converted) == 1 else [None] * len(converted)

    def request_with(self, fitted: Fitted) -> ModelRequest:
        messages = self._as_langchain(fitted.messages)
        system = messages.pop(0) if isinstance(messages[0], SystemMessage) else None
        settings, limit = self._request.model_settings, fitted.report.max_output_tokens
        lowered = limit < (self.options["max_output_tokens"] or 0)
        if lowered and hasattr(self._request.model, "max_tokens"):
            settings = {**settings, "max_tokens": limit}
        return self._request.override(
            system_message=system, messages=messages, model_settings=settings
        )

    def _as_langchain(self, fitted: list[JsonObject]) -> list[BaseMessage]:
        """Convert back, from the original where there is one.

        OpenAI's format has no place for much that providers need back, such as a thought
        signature or a tool's error status.
        """
        sources = defaultdict(list)
        for message, original in zip(self.messages, self._originals, strict=True):
            sources[_identity(message)].append((message, original))
        messages = []
        for message in reversed(fitted):  # Of several that look alike, the newest were kept.
            before, original = (sources[_identity(message)] or [({}, None)]).pop()
            if original is None:
                (original,) = convert_to_messages([{"content": "", **message}])
            elif before["content"] != message.get("content"):
                original = original.model_copy(update={"content": message.get("content") or ""})
            messages.append(original)
        return messages[::-1]

    @contextlib.contextmanager
    def noting_a_rejection_of(self, fitted: Fitted) -> Iterator[None]:
        """Catch an error that the model server sent, for the next `Fit` to judge."""
        try:
            yield
        except Exception as error:
            is_overflow = isinstance(error, exceptions.ContextOverflowError)
            status = getattr(error, "status_code", 400 if is_overflow else None)
            if not isinstance(status, int):
                raise
            body = getattr(error, "body", None)
            self._error = error
            self.rejection = (fitted, status, dump(body) if isinstance(body, dict) else str(error))

    @contextlib.contextmanager
    def raising_langchains_errors(self) -> Iterator[None]:
        try:
            yield
        except PleatError as error:
            if error.reason == Reason.CONTEXT_FULL:
                raise exceptions.ContextOverflowError(f"Pleat: {error.message}") from error
            if self._error:  # No smaller prompt would help, so the model's own error stands.
                raise self._error from None
            if is_callers_fault(error):
                raise exceptions.ModelInvalidRequestError(f"Pleat: {error.message}") from error
            raise exceptions.ModelConnectionError(f"Pleat: {error.message}") from error


def _options(request: ModelRequest, conversation_id: str, window: int | None) -> PromptOptions:
    model = request.model
    about = model._get_ls_params()  # The one place where every chat model gives its name.
    provider = _PROVIDERS.get(about["ls_provider"], about["ls_provider"])
    address = [getattr(model, field, None) for field in _ADDRESS_FIELDS]
    known = getattr(model, "num_ctx", None) or (model.profile or {}).get("max_input_tokens")
    return PromptOptions(
        model=external_name(f"{provider}/{about.get('ls_model_name', '')}", address),
        conversation_id=conversation_id,
        tools=[tool for tool in map(convert_to_openai_tool, request.tools) if "function" in tool],
        max_output_tokens=request.model_settings.get("max_tokens") or about.get("ls_max_tokens"),
        window=window or known,
    )


def _identity(message: JsonObject) -> tuple[str, str]:
    """Return what tells a message from the others: its calls' ids, or else its content."""
    ids = [call["id"] for call in message.get("tool_calls", ())] or message.get("tool_call_id")
    return message["role"], str(ids or message.get("content"))


def _usage_of(response: ModelResponse) -> JsonObject | None:
    usage = getattr(response.result[0], "usage_metadata", None)
    if not usage:
        return None
    return {"prompt_tokens": usage["input_tokens"], "completion_tokens": usage["output_tokens"]}
