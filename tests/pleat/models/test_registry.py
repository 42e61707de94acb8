"""Which models a request may name, what they cost, and what naming them loads."""

import os
import subprocess
import sys

import pytest
from pydantic import ValidationError

from pleat.chat.v1.chat_pb2 import Usage
from pleat.errors import PleatError, Reason
from pleat.models.catalogue import load_catalogue
from pleat.models.settings import ModelSettings
from tests.pleat.models.asking import failure, request
from tests.support.model_server import Say


async def refusal_of(models, name):
    with pytest.raises(PleatError) as caught:
        await models.get(name)
    return caught.value


async def test_once_any_is_listed_only_those_can_be_used(model_server, open_all):
    models = await open_all({"main": model_server.settings()})
    error = await refusal_of(models, "openai/gpt-4o")
    assert (error.reason, "main" in error.message) == (Reason.UNKNOWN_MODEL, True)


async def test_a_missing_utility_model_shows_the_lines_to_add(open_all):
    error = await refusal_of(await open_all({}), "utility_model")
    assert "[models.utility_model]\nmodel = " in error.message


@pytest.mark.parametrize(
    "name", ["azure/http://host/x", "gemini/../x", "gemini/x?k=1", "chatgpt/x"]
)
async def test_a_request_cannot_steer_a_call_through_the_models_name(open_all, name):
    assert (await refusal_of(await open_all({}), name)).reason is Reason.UNKNOWN_MODEL


async def test_a_name_with_no_provider_can_be_fitted_but_not_called(open_all):
    model = await (await open_all({})).get("my-model")
    assert (await model.window(None, 900)).tokens == 900
    assert (await failure(model)).reason is Reason.UNKNOWN_MODEL


async def test_with_none_listed_the_usual_variables_hold_and_labels_stay_bounded(
    model_server, open_all, registry, monkeypatch
):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "usual")
    served = model_server.model("gpt-4o", default=Say("Hi", input_tokens=1000, cached_tokens=400))
    models = await open_all({}, registry)
    assert await models.get("gpt-4o") is await models.get("gpt-4o")
    reply = await (await models.get("gpt-4o")).complete(request())
    assert served.calls[0].headers["Authorization"] == "Bearer usual"
    assert reply.cost.micro_usd == 600 * 2.5 + 400 * 1.25 + 2 * 10
    for name in "openai/made-up", "gemini/converse/gemini-2.5-pro", "openai/converse/gpt-4o":
        await models.get(name)
    labels = {s.labels["model"] for family in registry.collect() for s in family.samples}
    assert labels == {"gpt-4o", "other"}


def test_long_prompts_and_cache_writes_have_their_own_prices():
    gemini = load_catalogue().entry("gemini", "gemini-2.5-pro")
    assert gemini.dollars(Usage(input_tokens=200_000)) == pytest.approx(0.25)
    assert gemini.dollars(Usage(input_tokens=400_000)) == pytest.approx(1.0)
    claude = load_catalogue().entry("anthropic", "claude-sonnet-4-5")
    assert claude.dollars(Usage(input_tokens=1000, cache_write_tokens=1000)) == pytest.approx(
        0.00375
    )


@pytest.mark.parametrize("bad", [{"api_key_env": "sk-s3cret"}, {"api_base": "s3cret:8080/v1"}])
def test_a_bad_setting_is_named_and_not_repeated(bad):
    with pytest.raises(ValidationError, match=next(iter(bad))) as caught:
        ModelSettings(model="openai/m", **bad)
    assert "s3cret" not in str(caught.value)


def test_litellm_is_not_imported_for_the_direct_wires_or_for_fitting(sqlite_url):
    program = """
import asyncio, sys
from prometheus_client import CollectorRegistry
from pleat.database import Database
from pleat.models.registry import open_models

async def main():
    async with open_models({}, Database(sys.argv[1]), CollectorRegistry()) as models:
        assert (await (await models.get("claude-sonnet-4-5")).window()).tokens == 200_000
    assert "litellm" not in sys.modules

asyncio.run(main())
"""
    environment = {"PATH": os.environ["PATH"], "OPENAI_API_KEY": "set"}
    subprocess.run([sys.executable, "-c", program, sqlite_url], env=environment, check=True)
