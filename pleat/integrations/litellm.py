"""A callback for LiteLLM's proxy, which fits each chat completion to the deployment's window.

    litellm_settings:
      callbacks: pleat.integrations.litellm.callback
    router_settings:
      retry_policy: {BadRequestErrorRetries: 2}

A callback cannot send a request again. So when a model rejects one, the callback prepares a
smaller prompt, and the router's own retry sends it.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import litellm
from litellm.integrations.custom_logger import CustomLogger

from pleat.client import Client, FitReport, Fitted, PleatError, PromptOptions, Reason
from pleat.client.values import Messages
from pleat.integrations import TIMEOUT_SECONDS, connection_settings, external_name, is_callers_fault

_NOTE = "pleat_fit"  # Where LiteLLM's record of a call keeps what a usage report needs.


@dataclass
class _Attempt:
    client: Client
    messages: Messages
    options: PromptOptions
    fitted: Fitted


class PleatCallback(CustomLogger):
    """Fits requests through `client`, or else through `PLEAT_ADDRESS` with `PLEAT_TOKEN`."""

    def __init__(self, client: Client | None = None) -> None:
        super().__init__()
        address, token = connection_settings()
        self._client = client or Client(address, token=token, timeout=TIMEOUT_SECONDS)
        # By LiteLLM's logging object, which all of a request's retries and fallbacks share.
        self._attempts: WeakKeyDictionary[object, _Attempt] = WeakKeyDictionary()

    def scope(self, metadata: Mapping[str, Any]) -> tuple[str, str]:
        """Return the tenant and the user: the key's team, and the request's or the key's user."""
        user = metadata.get("user_api_key_end_user_id") or metadata.get("user_api_key_user_id")
        return metadata.get("user_api_key_team_id") or "", user or ""

    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: object
    ) -> dict[str, Any] | None:
        if call_type != "acompletion" or not kwargs.get("messages"):
            return None
        call = kwargs["litellm_logging_obj"]
        metadata = kwargs.get("litellm_metadata") or kwargs.get("metadata") or {}
        tenant, user = self.scope(metadata)
        messages = [each if isinstance(each, dict) else each.json() for each in kwargs["messages"]]
        options = _options(kwargs)
        attempt = self._attempts.get(call)
        if not (attempt and attempt.options == options and attempt.messages == messages):
            try:
                client = self._client.using(tenant=tenant, user=user)
                attempt = _Attempt(client, messages, options, await client.fit(messages, **options))
            except PleatError as error:
                raise _as_litellm_error(error, kwargs["model"]) from None
            self._attempts[call] = attempt

        fitted = attempt.fitted
        call.model_call_details[_NOTE] = (tenant, user, fitted.token)
        call.update_messages(fitted.messages)  # LiteLLM bills by them if a stream has no usage.
        limits = dict.fromkeys(_output_limits(kwargs), fitted.report.max_output_tokens)
        return {**kwargs, **limits, "messages": fitted.messages}

    async def async_post_call_failure_deployment_hook(
        self, request_data: Mapping[str, Any], exception: Exception, call_type: object
    ) -> None:
        attempt = self._attempts.get(request_data["litellm_logging_obj"])
        status = getattr(exception, "status_code", None)
        if call_type == "acompletion" and attempt and isinstance(status, int):
            rejection = (attempt.fitted, status, str(getattr(exception, "message", exception)))
            with contextlib.suppress(PleatError):  # No smaller prompt would help.
                attempt.fitted = await attempt.client.fit(
                    attempt.messages, rejection=rejection, **attempt.options
                )

    async def async_log_success_event(
        self, kwargs: dict[str, Any], response_obj: Any, start_time: object, end_time: object
    ) -> None:
        usage = getattr(response_obj, "usage", None)
        if _NOTE in kwargs and usage and not kwargs.get("cache_hit"):
            tenant, user, token = kwargs[_NOTE]
            client = self._client.using(tenant=tenant, user=user)
            with contextlib.suppress(PleatError):  # It only makes later counts more exact.
                await client.report_usage(Fitted([], FitReport(), token), usage.model_dump())


def _options(kwargs: Mapping[str, Any]) -> PromptOptions:
    deployment = kwargs.get("model_info") or {}
    model = deployment.get("base_model") or kwargs["model"]
    return PromptOptions(
        model=external_name(model, deployment.get("id")),
        conversation_id=kwargs.get("litellm_session_id") or "",
        tools=[tool for tool in kwargs.get("tools") or () if "function" in tool],
        max_output_tokens=min(_output_limits(kwargs).values(), default=None),
        window=deployment.get("max_input_tokens"),
    )


def _output_limits(kwargs: Mapping[str, Any]) -> dict[str, int]:
    """Return the limits that the request sets. A malformed one is left for the model to reject."""
    given = {key: kwargs.get(key) for key in ("max_completion_tokens", "max_tokens")}
    return {key: n for key, n in given.items() if isinstance(n, int) and 0 < n < 2**31}


def _as_litellm_error(error: PleatError, model: str) -> Exception:
    fields = {"message": f"Pleat: {error.message}", "model": model, "llm_provider": "pleat"}
    made: Exception
    if error.reason == Reason.CONTEXT_FULL:
        made = litellm.ContextWindowExceededError(**fields)  # It sets off the window's fallbacks.
    elif is_callers_fault(error):
        made = litellm.BadRequestError(**fields)
    else:
        # Any other 5xx would make the router cool the deployment down, for every tenant.
        made = litellm.APIConnectionError(**fields)
    return made


callback = PleatCallback()
