"""A browser to look at the pages."""

import pytest

from tests.pleat_gateway.pages.browsing import watched_page
from tests.support.chats import gist


@pytest.fixture
def screen():
    """Tests that are marked `on_both_screens` run at a phone's width too."""
    return "desktop"


@pytest.fixture
async def page(browser, screen):
    async with watched_page(browser, screen) as page:
        yield page


@pytest.fixture
def utility(utility):
    utility.default = gist
    return utility


@pytest.fixture
def transport():
    return "grpc"


@pytest.fixture
def start(start):
    """The check is off unless a test asks for it, since it would use up the model's script."""
    return lambda **settings: start(**{"distill": {"check": False}, **settings})
