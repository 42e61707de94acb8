import json

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from pleat.errors import PleatError
from pleat.models.params import read_params


@pytest.fixture
async def read(model_server, open_one):
    model = await open_one(model_server.settings(extra_params=["min_p"]))
    return lambda allowed=(), **params: read_params(json.dumps(params), model, allowed)


async def test_every_field_of_openais_request_is_passed_on_or_rejected_with_a_reason(read):
    for name in CompletionCreateParamsStreaming.__annotations__:
        try:
            assert read(**{name: "set"}) == {name: "set"}
        except PleatError as error:
            assert error.message.startswith(f"params_json.{name} is not ")
            assert "extra_params" not in error.message


async def test_what_asks_for_nothing_is_left_out(read):
    nothing = {"frequency_penalty": 0.0, "logprobs": False, "modalities": ["text"], "n": 1}
    nothing |= {"audio": None, "store": False, "service_tier": "auto", "logit_bias": {}}
    assert read(**nothing, temperature=0, seed=0) == {"temperature": 0, "seed": 0}


async def test_the_operator_allows_more_for_all_models_or_for_one(read):
    assert read(["typical_p"], typical_p=1, min_p=0.1) == {"typical_p": 1, "min_p": 0.1}
    with pytest.raises(PleatError, match=r"typical_p.*extra_params"):
        read(typical_p=1)


@pytest.mark.parametrize("name", ["model", "messages", "stream", "max_tokens"])
async def test_no_setting_allows_what_pleat_sets_itself(read, name):
    with pytest.raises(PleatError, match=name):
        read([name], **{name: 5})
