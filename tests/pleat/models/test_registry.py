"""Which models a request may name, what they cost, and what naming them loads."""

import sys

import pytest
from pydantic import ValidationError

from pleat.chat.v1.chat_pb2 import Usage
from pleat.errors import PleatError, Reason, StartError
from pleat.models.catalogue import load_catalogue
from pleat.models.endpoint import Endpoint
from pleat.models.settings import ModelSettings
from tests.pleat.models.asking import delta, events, failure, request, window_of
from tests.support.model_server import Raw, Say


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
    assert (await window_of(model, requested=900))[0] == 900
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


@pytest.mark.parametrize(
    ("model", "base_model", "window", "priced"),
    [
        ("openai/ft:gpt-4.1-2025-04-14:shop::a1", None, 1_047_576, True),
        ("openai/ft:gpt-6-luna:shop::a1", None, 922_000, False),
        ("azure/ours", "gpt-6-sol", 922_000, True),
        ("litellm_proxy/ours", "anthropic/claude-haiku-4-5", 200_000, True),
    ],
)
def test_a_model_under_another_name_has_its_bases_window(model, base_model, window, priced):
    entry = Endpoint(ModelSettings(model=model, base_model=base_model), load_catalogue()).entry
    assert (entry.window, entry.dollars(Usage(input_tokens=1)) is not None) == (window, priced)


async def test_openais_cache_writes_are_priced(model_server, open_one):
    usage = {"prompt_tokens": 100_000, "prompt_tokens_details": {"cache_write_tokens": 100_000}}
    reply = Raw(events(delta("stop", content="Hi"), {"usage": usage}))
    model_server.model("gpt-5.6-terra", default=reply)
    model = await open_one(model_server.settings("gpt-5.6-terra"))
    assert (await model.complete(request())).cost.micro_usd == 250_000


async def test_a_missing_package_stops_the_start_and_is_named(model_server, open_all, monkeypatch):
    monkeypatch.setitem(sys.modules, "google.auth", None)
    with pytest.raises(StartError, match=r"models\.main needs google-auth"):
        await open_all({"main": {"model": "vertex_ai/m", "api_base": model_server.url}})


async def test_an_external_model_is_fitted_and_never_contacted(model_server, open_all, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{model_server.url}/v1")
    models = await open_all({"main": model_server.settings()})
    known, unknown = [await models.get(f"external/openai/{m}") for m in ("gpt-6-sol#a", "llama")]
    assert (await window_of(known))[0] == 922_000
    assert (await window_of(unknown))[1] == "DEFAULT"
    assert (
        known.endpoint.address != (await models.get("external/openai/gpt-6-sol#b")).endpoint.address
    )
    assert (await failure(unknown)).reason is Reason.UNKNOWN_MODEL
    assert (model_server.gets, model_server.models) == ([], {})


@pytest.mark.parametrize(
    ("provider", "root", "path", "field"),
    [
        ("anthropic", "", "/v1/models", "max_input_tokens"),
        ("litellm_proxy", "", "/models", "max_input_tokens"),
        ("groq", "/openai/v1", "/openai/v1/models", "context_window"),
    ],
)
async def test_a_hosted_listing_tells_a_window_that_the_catalogue_lacks(
    model_server, open_one, provider, root, path, field
):
    model_server.pages[path] = {"data": [{"id": "old", field: 900}, {"id": "new", field: 77_000}]}
    model = await open_one({"model": f"{provider}/new", "api_base": model_server.url + root})
    assert await window_of(model) == (77_000, "SERVER")
