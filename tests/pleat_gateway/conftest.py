"""A gateway in front of real services and a scripted model."""

from dataclasses import dataclass

import aiohttp
import pytest
from openai import AsyncOpenAI

from pleat_app.gateway import serve_gateway
from pleat_app.settings import Settings
from tests.pleat_gateway.chats import SUMMARY
from tests.pleat_gateway.pages.browsing import chromium
from tests.support.services import Running


@dataclass
class Site:
    url: str
    services: Running
    openai: AsyncOpenAI
    http: aiohttp.ClientSession


@pytest.fixture
def model(model_server):
    return model_server.model("m", window=4000, listed=True, strict=True)


@pytest.fixture
def utility(model_server):
    """Writes the summaries and the proposals."""
    return model_server.model("utility", default=SUMMARY)


@pytest.fixture
def gateway_for(cleanup):
    """Runs only a gateway, and gives its URL."""

    async def start(addresses, gateway=(), **settings):
        places = {f"{name}_address": addresses[name] for name in ("context", "distill")}
        gateway = {"listen": "127.0.0.1:0", **places, **dict(gateway)}
        checked = Settings(gateway=gateway, **settings)
        return (await cleanup.enter_async_context(serve_gateway(checked))).addresses["gateway"]

    return start


@pytest.fixture(params=["embedded", "grpc"])
def transport(request):
    """How the gateway reaches the services. A module that needs only one way overrides this."""
    return request.param


@pytest.fixture
def start(cleanup, transport, serve, gateway_for, model_server, model, utility):
    """Runs everything. Keywords are settings."""

    async def start(context=(), gateway=(), **settings):
        models = {
            "m": model_server.settings("m", retries=0),
            "utility_model": model_server.settings("utility", retries=0),
        }
        context = {"compact_model": "utility_model", "background_folds": False, **dict(context)}
        shared = {"context": context, "models": models, **settings}
        if transport == "embedded":
            gateway = {"listen": "127.0.0.1:0", **dict(gateway)}
            services = await serve("context", "distill", "gateway", gateway=gateway, **shared)
            url = services.url
        else:
            services = await serve(**shared)
            url = await gateway_for(services.addresses, gateway, **settings)
        openai = AsyncOpenAI(base_url=f"{url}/v1", api_key="any-text", max_retries=0)
        http = aiohttp.ClientSession(url)
        return Site(url, services, *[await cleanup.enter_async_context(c) for c in (openai, http)])

    return start


@pytest.fixture
async def site(start):
    return await start()


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser
