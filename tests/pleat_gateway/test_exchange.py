"""What holds for a request to any API: its id, its bytes in flight, and its user's facts."""

import asyncio

import pytest

from pleat_gateway.facts import MAX_FACTS
from tests.pleat_gateway.chats import HI
from tests.support.event_loop import eventually
from tests.support.model_server import Gate, Say

BODIES = {
    "/v1/chat/completions": {"model": "m", "messages": HI, "user": "ana"},
    "/v1/responses": {"model": "m", "input": "Hi", "user": "ana"},
    "/v1/messages": {"model": "m", "messages": HI, "max_tokens": 9, "metadata": {"user_id": "ana"}},
}
each_api = pytest.mark.parametrize("path", BODIES)


@each_api
async def test_the_request_id_is_echoed_and_logged(site, logs, path):
    async def id_of(given=None, **fields):
        headers = {"X-Request-Id": given} if given else {}
        async with site.http.post(path, json=BODIES[path] | fields, headers=headers) as response:
            await response.read()
            return response.headers["X-Request-Id"]

    assert await id_of("turn-1") == await id_of("turn-1", model="other") == "turn-1"
    made = [await id_of(stream=True), await id_of("not an id\t" * 99)]
    assert [each[:4] for each in made] == ["req_", "req_"]
    await eventually(lambda: len(logs("call")) == 4)
    assert [line["request_id"] for line in logs("call")] == ["turn-1", "turn-1", *made]


@each_api
async def test_a_request_can_ask_for_its_users_approved_facts(site, model, path):
    for user, value in ("ana", "vegan"), ("bo", "paleo"):
        await site.services.client.using(user=user).add_facts([{"name": "diet", "value": value}])
    for extension in {}, {"approved_facts": True, "facts": ["city: Oslo"]}:
        await site.http.post(path, json=BODIES[path] | {"pleat": extension})
    unasked, asked = (call.text for call in model.calls)
    assert unasked == "Hi"
    assert ("diet: vegan" in asked, "city: Oslo" in asked, "paleo" in asked) == (True, True, False)


async def test_of_too_many_facts_those_that_match_are_sent(site, model):
    notes = [{"name": f"note {n}", "value": f"number {n}"} for n in range(MAX_FACTS + 50)]
    client = site.services.client.using(user="ana")
    await client.add_facts([{"name": "allergy", "value": "peanuts"}, *notes])
    asked = {"input": "Can I eat peanuts?", "pleat": {"approved_facts": True}}
    response = await site.http.post("/v1/responses", json=BODIES["/v1/responses"] | asked)
    assert response.ok, await response.text()
    assert "allergy: peanuts" in model.calls[0].text


async def test_large_requests_wait_their_turn_and_small_ones_do_not(start, model):
    site = await start(limits={"max_bytes_in_flight": 250_000})

    async def status(path, padding):
        body = str(BODIES[path]).replace("'", '"') + " " * padding
        async with site.http.post(path, data=body) as response:
            return response.status, response.headers.get("Retry-After")

    model.script(Say("Slow", gate=(gate := Gate())))
    first = asyncio.create_task(status("/v1/responses", 100_000))
    await gate.reached()
    assert await status("/v1/responses", 100_000) == (503, "1")
    assert await status("/v1/messages", 100_000) == (529, "1")
    assert await status("/v1/responses", 0) == (200, None)
    gate.open()
    assert await first == await status("/v1/responses", 300_000) == (200, None)
