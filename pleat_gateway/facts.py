"""Looks up the approved facts that go with a request."""

from collections.abc import Callable

from pleat.client import Client

MAX_FACTS = 2000  # The most that a prompt takes.


async def approved_facts(
    client: Client, query: Callable[[], str], room: int = MAX_FACTS
) -> list[str]:
    """Return the user's facts. If there are too many, keep those that match, then the newest."""
    facts = await client.list_facts()
    if len(facts) > room:
        best = await client.list_facts(query=query()[-1000:], limit=room)
        facts = list({fact.id: fact for fact in (*best, *reversed(facts))}.values())[: max(room, 0)]
    return [f"{fact.name}: {fact.value}" for fact in facts]
