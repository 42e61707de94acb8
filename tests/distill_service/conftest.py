import pytest

from tests.distill_service.answers import answer
from tests.support.chats import user


class Ledger:
    """The distill service, its model, and a client for one user."""

    def __init__(self, pleat, model):
        self.pleat, self.model = pleat, model
        self.client = pleat.client.using(tenant="shop", user="u1")
        self._chats = 0

    async def propose(self, messages, *facts, **options):
        """With the model answering these facts."""
        self.model.default = answer(*facts)
        return await self.client.propose(messages, **options)

    async def hear(self, name, value):
        """The response to a new chat, in which the user states one fact."""
        self._chats += 1
        said = [user(f"My {name} is {value}.")]
        return await self.propose(said, (name, value, 0), conversation_id=f"chat-{self._chats}")

    async def pending(self, name, value):
        (proposal,) = (await self.hear(name, value)).proposals
        return proposal

    async def decide(self, proposal, decision="approve", **options):
        return await self.client.resolve_proposal(proposal.id, decision, **options)

    async def facts(self):
        return [(fact.name, fact.value) for fact in await self.client.list_facts()]


@pytest.fixture
def start(serve, model_server, database_url):
    async def start(window=None, **distill):
        model = model_server.model("u", window=window, strict=True)
        models = {"utility_model": model_server.settings("u", retries=0)}
        pleat = await serve("distill", database_url=database_url, models=models, distill=distill)
        return Ledger(pleat, model)

    return start


@pytest.fixture
async def ledger(start):
    return await start()
