"""What a request may hold."""

import pytest

from pleat.chat.v1 import chat_pb2 as chat
from pleat.context.v1 import context_pb2 as context
from tests.support.chats import assistant, prompt, user
from tests.support.model_server import Say
from tests.support.services import error_reason, failure_of, reason_of

HI = [user("hi")]


def with_message(**fields):
    messages = [chat.Message(role=chat.ROLE_USER, content="hi"), chat.Message(**fields)]
    return context.Prompt(model="m", conversation={"messages": messages})


@pytest.mark.parametrize(
    ("bad", "params", "field"),
    [
        (prompt([]), "", "prompt.conversation.messages"),
        (prompt(HI, model=""), "", "prompt.model"),
        (prompt(HI, window=0), "", "prompt.window"),
        (prompt(HI, max_output_tokens=-1), "", "prompt.max_output_tokens"),
        (prompt(HI, tools=[chat.Tool()]), "", "prompt.tools[0].name"),
        (prompt(HI, facts=["f"] * 2001), "", "prompt.facts"),
        (prompt([assistant("hi")], excerpts=[{"text": "x"}]), "", "prompt.excerpts"),
        (with_message(content="no role"), "", "messages[1].role"),
        (with_message(role=chat.ROLE_USER, extra_json="{"), "", "messages[1].extra_json"),
        (prompt(HI), "[]", "params_json"),
        (prompt(HI), '{"api_base": "x"}', "params_json.api_base"),
        (prompt(HI), '{"max_tokens": 5}', "params_json.max_tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_an_invalid_request_names_its_field(rig, bad, params, field):
    request = context.ChatRequest(prompt=bad, params_json=params)
    error = await failure_of(rig.pleat.context.Chat(request))
    assert error_reason(error) == "INVALID_REQUEST"
    assert error.details().startswith(f"{field} ")
    assert not rig.model.calls


@pytest.mark.parametrize("token", ["", "not a token", "gaFhAQ==", "é"])
async def test_a_token_that_fit_did_not_give_is_refused(rig, token):
    rejection = context.Rejection(fit_token=token, status=400, body="prompt is too long")
    assert await reason_of(rig.fit(HI, rejection)) == "INVALID_REQUEST"


async def test_clear_and_an_empty_get_summary_need_an_id(rig):
    assert await reason_of(rig.clear(HI)) == await reason_of(rig.summary()) == "INVALID_REQUEST"


async def test_only_listed_models_can_be_used(rig):
    listed = await rig.pleat.context.ListModels(context.ListModelsRequest())
    assert [(model.name, model.window) for model in listed.models] == [("m", 2000), ("s", 128_000)]
    assert await reason_of(rig.fit(HI, model="openai/gpt-4o")) == "UNKNOWN_MODEL"


async def test_allowed_parameters_reach_the_model_and_its_reply_comes_back(start):
    rig = await start(extra_params=["top_k"])
    rig.model.script(Say("Looking", calls=[("c", "f", '{"a": 1}')], usage=False))
    done = await rig.chat(HI, params_json='{"temperature": 0.5, "top_k": 3}')
    assert {"temperature": 0.5, "top_k": 3}.items() <= rig.model.calls[0].body.items()
    assert rig.model.calls[0].max_tokens is None
    assert (done.finish_reason, done.message.tool_calls[0].arguments) == ("tool_calls", '{"a": 1}')
    assert not done.HasField("usage")
    assert not done.report.costs
