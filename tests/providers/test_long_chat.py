"""One long chat on each provider, through both services. No request may break a provider's rule."""

import json
import re

import pytest

from pleat.distill.v1.distill_pb2 import CHECK_CONFIRMED
from tests.providers.chats import CLAUDES, FIND, image, results, text
from tests.support.chats import gist, system, tool_rounds, turns, user, words
from tests.support.model_server import Refuse, Say

FACT = {"name": "city", "value": "Porto", "turns": [1], "confidence": 0.9}


def answer(call):
    """Summarise, extract, check or chat, as the prompt asks. A chat looks things up on request."""
    prompt = call.text
    if "<pleat_chat>" in prompt:
        return Say(gist(call), reasoning="Keep it short.")
    if "<pleat_conversation>" in prompt:
        return Say(json.dumps({"facts": [FACT]}), reasoning="One fact.")
    if "\nClaim" in prompt:
        return "The user says so. Claim: true"
    return Say(f"Reply {call.tokens}: {words(30)}", reasoning=f"Think about {call.tokens}.")


class Chat:
    def __init__(self, client, served):
        self.client, self.served = client, served
        self.messages = [system("You are a travel agent.")]
        self.replies = []
        self.options = {"window": 6000, "max_output_tokens": 1200, "tools": [FIND]}

    async def say(self, model, content, found=None):
        self.messages.append(user(content))
        if found:
            calls = [(f"call_{n}", "find", '{"q": "x"}') for n in range(2)]  # Ids are reused.
            steps = [Say(reasoning="Look it up.", calls=calls)]
            self.served[model].default = lambda call: (
                steps.pop() if steps and "<pleat_chat>" not in call.text else answer(call)
            )
            self.messages += results((await self._reply(model)).message, found)
            assert self.messages[-1]["role"] == "tool"
        return await self._reply(model)

    async def _reply(self, model):
        params = {"reasoning_effort": "medium", "frequency_penalty": 0, "seed": 1}
        reply = await self.client.reply(self.messages, model=model, params=params, **self.options)
        self.messages.append(reply.message)
        self.replies.append(reply)
        return reply


@pytest.fixture
def start(serve, documented):
    async def start(*names):
        sections, served = zip(*map(documented, names), strict=True)
        for model in served:
            model.default = answer
        models = dict(zip(names, sections, strict=True)) | {"utility_model": sections[0]}
        pleat = await serve(models=models, context={"background_folds": False})
        return Chat(
            pleat.client.using(tenant="shop", user="u1"), dict(zip(names, served, strict=True))
        )

    return start


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("openai", "gemini"),
        ("azure", "claude"),
        ("claude", "openai"),
        ("bedrock", "gemini"),
        ("gemini", "claude"),
        ("vertex_gemini", "azure"),
        ("vertex_claude", "openai"),
    ],
)
async def test_a_long_chat_breaks_no_rule(hosted, start, name, other):
    chat = await start(name, other)
    await chat.say(name, "I live in Porto. My parrot is called Zephyrine and eats mango.")
    await chat.say(name, [text("What is this?"), image()], found="A black square")
    await chat.say(name, "Take a screenshot.", found=[text("Here"), image(80, 60)])
    await chat.say(other, "Find a hotel.", found="Hotel Sol")
    for number in range(8):
        await chat.say(name, f"Note {number}: {words(700, number)}", found=number % 3 == 0 and "Ok")
    assert any(reply.report.folded for reply in chat.replies)

    recalled = await chat.say(name, "What does my parrot eat?")
    assert 1 in recalled.report.recalled
    assert "Zephyrine" in chat.served[name].calls[-1].text
    await chat.say(other, "Find a flight.", found="Flight 12")
    chat.options["facts"] = ["city: Porto"]
    await chat.say(name, f"And a train? {words(900)}", found="Train 7")

    assert hosted.problems == []

    chat.options["tools"] = None  # OpenAI's other API, and calls in a history with no tools.
    await chat.say(name, "Thank you.")
    chat.served[name].window = 2200
    assert (await chat.say(name, f"One more thing: {words(700)}")).report.rejection
    chat.served[name].window = None

    proposed = await chat.client.propose(chat.messages[:3])
    assert [(p.value, p.check) for p in proposed.proposals] == [("Porto", CHECK_CONFIRMED)]
    assert hosted.problems == []


@pytest.mark.parametrize("name", CLAUDES)
async def test_claude_reads_its_cache_and_keeps_its_thinking_between_folds(hosted, start, name):
    chat = await start(name)
    chat.options["recall"] = False
    for number in range(14):
        await chat.say(name, f"Note {number}: {words(400, number)}")
    sizes = [reply.report.tokens_after for reply in chat.replies]
    folds = [number for number in range(1, len(sizes)) if sizes[number] < sizes[number - 1]]
    assert folds
    chats = [call for call in chat.served[name].calls if "<pleat_chat>" not in call.text]
    for number, (reply, call) in enumerate(zip(chat.replies, chats, strict=True)):
        if number > 1 and number not in folds:
            cached = reply.usage["prompt_tokens_details"]["cached_tokens"]
            assert cached > reply.usage["prompt_tokens"] / 3
            assert "Think about" in str(call.body)
    assert hosted.problems == []


async def test_claude_keeps_its_thinking_through_a_request_with_recall(hosted, start):
    chat = await start("claude")
    await chat.say("claude", f"My parrot Zephyrine eats mango. {words(1500)}")
    for number in range(4):
        await chat.say("claude", f"Note {number}: {words(1500, number)}")
    for _ in range(2):
        reply = await chat.say("claude", "What does my parrot eat?", found="Mango")
        assert reply.report.recalled
        assert "Look it up." in str(chat.served["claude"].calls[-1].messages[-2])
    assert hosted.problems == []


@pytest.mark.parametrize("name", CLAUDES)
async def test_a_callers_own_edit_costs_claude_one_retry_once(hosted, start, name):
    chat = await start(name)
    await chat.say(name, "Hello")
    chat.messages[0] = system("You are a pirate.")
    for _ in range(3):
        await chat.say(name, "Again")
    assert len(hosted.problems) == 1
    assert str(chat.served[name].calls[-1].body).count("Think about") == 2


async def test_fit_leaves_out_thinking_that_claude_would_reject(start):
    chat = await start("claude")
    await chat.say("claude", "Hello")
    messages, options = [*chat.messages, user("Again")], {"model": "claude"}
    fitted = await chat.client.fit(messages, **options)
    assert "thinking_blocks" in fitted.messages[2]
    said = json.dumps({"error": {"message": "Invalid `signature` in `thinking` block"}})
    again = await chat.client.fit(messages, rejection=(fitted, 400, said), **options)
    assert "thinking_blocks" not in again.messages[2]
    other = chat.client.using(user="u2")
    assert "thinking_blocks" not in str(
        (await other.fit(messages, facts=["a"], **options)).messages
    )


def deepseek_problem(messages):
    said = [message for message in messages if message["role"] == "assistant"]
    if not all(message.get("reasoning_content") for message in said):
        return "The reasoning_content in the thinking mode must be passed back to the API."
    return None


def mistral_problem(messages):
    ids = [call["id"] for message in messages for call in message.get("tool_calls") or ()]
    return next((f"Bad id {i}" for i in ids if not re.fullmatch("[a-zA-Z0-9]{9}", i)), None)


@pytest.mark.parametrize(
    ("name", "problem"), [("deepseek", deepseek_problem), ("mistral", mistral_problem)]
)
async def test_a_folded_chat_from_another_model_is_accepted(
    serve, model_server, sections, name, problem
):
    def strict(call):
        found = "tools" in call.body and problem(call.messages)
        return Refuse(400, found) if found else gist(call) or "Fine"

    served = model_server.model(sections[name]["model"].partition("/")[2], default=strict)
    pleat = await serve("context", models={"m": sections[name] | {"api_base": model_server.url}})
    messages = [*turns(40), user("Go on"), *tool_rounds(2)]
    reply = await pleat.client.reply(messages, model="m", tools=[FIND], window=5000)
    assert (reply.message["content"], reply.report.folded) == ("Fine", True)
    assert served.calls[-1].messages[-1]["role"] == "tool"
