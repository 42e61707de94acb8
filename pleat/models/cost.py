"""What a model call cost: one record, which the reply, the metrics and the log all show."""

from typing import Annotated, Any, get_args

import msgspec
import structlog
from prometheus_client import CollectorRegistry, Counter

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Purpose, Request

_KINDS = ("input", "output", "cached", "reasoning")
_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**29)] | None
_log = structlog.get_logger()


class _Details(msgspec.Struct):
    cached_tokens: _Count = None
    reasoning_tokens: _Count = None
    cache_creation_tokens: _Count = None


class _Reported(msgspec.Struct):
    prompt_tokens: _Count = None
    completion_tokens: _Count = None
    total_tokens: _Count = None
    prompt_cache_hit_tokens: _Count = None  # DeepSeek's name.
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None
    cost: Any = None


def token_counter(registry: CollectorRegistry) -> Counter:
    return Counter(
        "pleat_model_tokens",
        "Tokens as providers reported them. Cached is part of input, and reasoning of output.",
        ("model", "purpose", "kind"),
        registry=registry,
    )


class Account:
    """One model's. `label` is its name in the metrics, and comes from a closed set."""

    def __init__(self, name: str, label: str, endpoint: Endpoint, tokens: Counter) -> None:
        self._name = name
        self._endpoint = endpoint
        self._series = {
            purpose: [tokens.labels(label, purpose, kind) for kind in _KINDS]
            for purpose in get_args(Purpose)
        }

    def record(self, request: Request, usage: JsonObject, outcome: str) -> chat.Cost | None:
        cost = self._cost(request.purpose, usage)
        counts = {}
        if cost:
            counts = {f"{kind}_tokens": getattr(cost.usage, f"{kind}_tokens") for kind in _KINDS}
            for series, count in zip(self._series[request.purpose], counts.values(), strict=True):
                if count:
                    series.inc(count)
            if cost.HasField("micro_usd"):
                counts["micro_usd"] = cost.micro_usd
        _log.info(
            "model_usage",
            model=self._name,
            purpose=request.purpose,
            tenant=request.scope.tenant,
            user=request.scope.user,
            outcome=outcome,
            **counts,
        )
        return cost

    def _cost(self, purpose: Purpose, fields: JsonObject) -> chat.Cost | None:
        try:
            said = msgspec.convert(fields, _Reported, strict=False)
        except msgspec.ValidationError:
            return None
        prompt = said.prompt_tokens_details or _Details()
        usage = chat.Usage(
            input_tokens=said.prompt_tokens or 0,
            output_tokens=said.completion_tokens or 0,
            cached_tokens=prompt.cached_tokens or said.prompt_cache_hit_tokens or 0,
            reasoning_tokens=(said.completion_tokens_details or _Details()).reasoning_tokens or 0,
        )
        if said.total_tokens == usage.input_tokens + usage.output_tokens + usage.reasoning_tokens:
            usage.output_tokens += usage.reasoning_tokens  # xAI counts them apart.
        spent = usage.input_tokens + usage.output_tokens
        if not spent:
            return None
        dollars = self._endpoint.entry.dollars(usage, prompt.cache_creation_tokens or 0)
        billed = self._endpoint.is_openrouter and isinstance(said.cost, int | float)
        if billed and 0 <= said.cost < 1e6:
            dollars = said.cost
        return chat.Cost(
            model=self._name,
            purpose=purpose,
            spent=spent,
            cached=usage.cached_tokens,
            usage=usage,
            micro_usd=None if dollars is None else round(dollars * 1e6),
        )
