import pytest

from tests.distill_service.answers import Judge, answer
from tests.support.chats import user


class Ledger:
    """The distill service, its two models, and a client for one user."""

    def __init__(self, pleat, model, checker):
        self.pleat, self.model, self.checker = pleat, model, checker
        self.judge = checker.default = Judge()
        self.client = pleat.client.using(tenant="shop", user="u1")
        self._chats = 0

    async def propose(self, messages, *facts, **options):
        """With the model answering these facts."""
        self.model.default = answer(*facts)
        return await self.client.propose(messages, **options)

    async def hear(self, name, value, said=None, **options):
        """The response to a new chat, from whose one message the model takes one fact."""
        self._chats += 1
        chat = [user(said or f"My {name} is {value}.")]
        options["conversation_id"] = f"chat-{self._chats}"
        return await self.propose(chat, (name, value, 0), **options)

    async def pending(self, name, value, said=None, **options):
        (proposal,) = (await self.hear(name, value, said, **options)).proposals
        return proposal

    async def approved(self, name, value, said=None, **options):
        return await self.decide(await self.pending(name, value, said, **options))

    async def decide(self, proposal, decision="approve", **options):
        return await self.client.resolve_proposal(proposal.id, decision, **options)

    async def facts(self, **options):
        return [(fact.name, fact.value) for fact in await self.client.list_facts(**options)]


@pytest.fixture
def start(serve, model_server, database_url):
    async def start(window=None, check=False, **distill):
        model = model_server.model("u", window=window, strict=True)
        checker = model_server.model("c", strict=True)
        models = {
            "utility_model": model_server.settings("u", retries=0),
            "checker": model_server.settings("c", retries=0),
        }
        distill = {"check": check, "check_model": "checker", **distill}
        pleat = await serve("distill", database_url=database_url, models=models, distill=distill)
        return Ledger(pleat, model, checker)

    return start


@pytest.fixture
async def ledger(start):
    """With the check off."""
    return await start()


@pytest.fixture
async def checked(start):
    """With the check on, and answered by `checked.judge`."""
    return await start(check=True)
