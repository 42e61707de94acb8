"""Finding the window that a model is said to have."""

import asyncio

import pytest

from tests.pleat.models.asking import limits_of, window_of
from tests.support.model_server import Gate, ModelServer, Raw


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
    assert await window_of(unknown, "", 90_000) == (90_000, "REQUEST")
    catalogued = await open_one({"model": "gpt-4o"})
    assert await window_of(catalogued, "", 900_000) == (128_000, "CATALOGUE")
    assert (await limits_of(catalogued)).max_output == 16_384
    listed = await open_one(model_server.settings("gpt-4o"))
    assert await window_of(listed) == (50_000, "SERVER")
    assert await window_of(listed, "", 700) == (700, "REQUEST")
    configured = await open_one(model_server.settings("gpt-4o", window=60_000))
    assert await window_of(configured) == (60_000, "SETTINGS")
    assert await window_of(configured, "", 70_000) == (60_000, "SETTINGS")


async def test_ollamas_trained_size_is_not_its_window(model_server, open_one):
    model = await open_one(model_server.settings("llama3", "ollama_chat"))
    assert await window_of(model) == (128_000, "DEFAULT")
