"""What a model call cost: one record, which the reply, the metrics and the log all show."""

from typing import get_args

from prometheus_client import CollectorRegistry, Counter

from pleat.chat.v1 import chat_pb2 as chat
from pleat.formats.json_fields import JsonObject
from pleat.formats.usage import read_usage
from pleat.logs import log
from pleat.models.endpoint import Endpoint
from pleat.models.interface import Purpose, Request

_KINDS = ("input", "output", "cached", "reasoning")


def token_counter(registry: CollectorRegistry) -> Counter:
    return Counter(
        "pleat_model_tokens",
        "Tokens as providers reported them. Cached is part of input, and reasoning of output.",
        ("model", "purpose", "kind"),
        registry=registry,
    )


class Account:
    """Records one model's calls. `label` is its name in the metrics, from a closed set."""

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
        log.info(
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
        if (usage := read_usage(fields)) is None:
            return None
        dollars, billed = self._endpoint.entry.dollars(usage), fields.get("cost")
        if self._endpoint.is_openrouter and isinstance(billed, int | float) and 0 <= billed < 1e6:
            dollars = billed
        return chat.Cost(
            model=self._name,
            purpose=purpose,
            spent=usage.input_tokens + usage.output_tokens,
            cached=usage.cached_tokens,
            usage=usage,
            micro_usd=None if dollars is None else round(dollars * 1e6),
        )
