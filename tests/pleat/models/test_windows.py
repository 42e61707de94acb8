"""Finding, learning and forgetting windows."""

import asyncio

import pytest

from pleat.models.interface import Rejection, RejectionKind
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, ModelServer, Raw


def full(window=None):
    return Rejection(RejectionKind.CONTEXT_FULL, 400, "", window=window)


async def window_of(model, *arguments):
    window = await model.window(*arguments)
    return window.tokens, window.source.name


def instance(window):
    return {"config": {"context_length": window}}


LISTINGS = {
    "vllm": {
        "/v1/models": {
            "data": [{"id": "x", "max_model_len": 999}, {"id": "m", "max_model_len": 4096}]
        }
    },
    "llama.cpp props": {"/props": {"default_generation_settings": {"n_ctx": 4096}}},
    "llama.cpp meta": {
        "/v1/models": {"data": [{"id": "a.gguf", "meta": {"n_ctx": 4096, "n_ctx_train": 8192}}]}
    },
    "ollama": {"/api/ps": {"models": [{"name": "m:latest", "context_length": 4096}]}},
    "lm studio": {
        "/api/v1/models": {
            "models": [
                {"key": "m", "max_context_length": 9999, "loaded_instances": [instance(4096)]}
            ]
        }
    },
    "tgi": {"/info": {"max_input_tokens": 4096, "max_total_tokens": 5000}},
    "openrouter": {"/v1/models": {"data": [{"id": "m", "context_length": 4096}]}},
}


@pytest.mark.parametrize("server", LISTINGS)
async def test_each_servers_listing_is_read(model_server, open_one, server):
    model_server.pages = LISTINGS[server]
    assert await window_of(await open_one(model_server.settings())) == (4096, "SERVER")


@pytest.mark.parametrize(
    "page",
    [
        Raw("<html>"),
        [1],
        {"data": [None, {"id": "m", "max_model_len": "big", "context_length": 0}]},
        {"data": [{"id": "m", "meta": {"n_ctx_train": 8192}}]},
        {"data": [{"id": "another", "max_model_len": 4096}]},
    ],
)
async def test_a_miss_is_asked_for_once(model_server, open_one, page):
    model_server.pages = {"/v1/models": page}
    model = await open_one(model_server.settings())
    found = [*await asyncio.gather(*(window_of(model) for _ in range(9))), await window_of(model)]
    assert (set(found), model_server.gets.count("/v1/models")) == ({(128_000, "DEFAULT")}, 1)


async def test_a_listing_that_hangs_or_redirects_is_left_alone(model_server, open_one):
    with ModelServer() as other:
        moved = Raw(status=302, headers={"Location": f"{other.url}/v1/models"})
        model_server.pages = LISTINGS["tgi"] | {"/props": Gate(), "/v1/models": moved}
        assert await window_of(await open_one(model_server.settings())) == (4096, "SERVER")
        assert not other.gets


async def test_the_sources_have_an_order_and_two_are_upper_bounds(model_server, open_one):
    model_server.model("gpt-4o", window=50_000, listed=True)
    unknown = await open_one(model_server.settings("unknown"))
    assert await window_of(unknown, None, 90_000) == (90_000, "REQUEST")
    catalogued = await open_one({"model": "gpt-4o"})
    assert await window_of(catalogued, None, 900_000) == (128_000, "CATALOGUE")
    assert (await catalogued.window()).max_output == 16_384
    listed = await open_one(model_server.settings("gpt-4o"))
    assert await window_of(listed) == (50_000, "SERVER")
    assert await window_of(listed, None, 700) == (700, "REQUEST")
    configured = await open_one(model_server.settings("gpt-4o", window=60_000))
    assert await window_of(configured) == (60_000, "SETTINGS")
    await configured.learn(full(30_000))
    assert await window_of(configured) == (30_000, "LEARNED")


async def test_ollamas_trained_size_is_not_its_window(model_server, open_one):
    model = await open_one(model_server.settings("llama3", "ollama_chat"))
    assert await window_of(model) == (128_000, "DEFAULT")


async def test_a_lesson_reaches_replicas_of_that_server_and_model(
    model_server, open_one, database_url
):
    def replica(name="m", **more):
        return open_one(model_server.settings(name, **more), url=database_url)

    first, running = await replica(), await replica()
    await running.window()
    await first.learn(full(4096))
    await first.learn(Rejection(RejectionKind.OUTPUT_LIMIT, 400, "", max_output=512))
    restarted = await (await replica()).window()
    assert (restarted.tokens, restarted.max_output) == (4096, 512)
    await eventually(lambda: _is(running, (4096, "LEARNED")))
    assert await _is(await replica("other"), (128_000, "DEFAULT"))
    assert await _is(await replica(api_base=f"{model_server.url}/2"), (128_000, "DEFAULT"))


async def _is(model, expected):
    return await window_of(model) == expected


async def test_a_lesson_expires(model_server, open_one):
    model = await open_one(model_server.settings(learned_ttl=0.05))
    await model.learn(full(4096))
    await eventually(lambda: _is(model, (128_000, "DEFAULT")))


@pytest.mark.parametrize("window", [None, 1, 12, 10**9])
async def test_no_window_or_an_implausible_one_is_not_learned(model_server, open_one, window):
    model = await open_one(model_server.settings())
    await model.learn(full(window))
    assert await window_of(model) == (128_000, "DEFAULT")


async def test_what_a_tenant_reports_is_its_own_until_forgotten(
    model_server, open_all, database_url
):
    models = await open_all({"main": model_server.settings()}, url=database_url)
    model = await models.get("main")

    async def windows():
        return [(await model.window(tenant)).tokens for tenant in ("c", "", "pleat", "b")]

    await model.learn(full(8000))
    assert await windows() == [8000] * 4
    await model.learn(full(1000), "")
    await model.learn(full(2000), "pleat")
    assert await windows() == [8000, 1000, 2000, 8000]
    await models.forget("")
    assert await windows() == [8000, 8000, 2000, 8000]
