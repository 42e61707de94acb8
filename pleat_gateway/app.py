"""Puts the gateway together."""

from collections.abc import Callable, Iterable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from pleat.client import Client
from pleat.config.limits import Limits
from pleat_gateway.errors import shape_errors
from pleat_gateway.exchange import CLIENT, LIMITS
from pleat_gateway.guard import add_safety_headers, refuse_other_sites
from pleat_gateway.routes import completions, pages

_PAGES = Path(__file__).parent / "pages"
_PUBLIC = ("chat", "review", "files")  # The pages must load before they can ask for a token.


def make_app(
    client: Client,
    limits: Limits,
    allowed_hosts: Iterable[str],
    authenticate: Callable[[str | None], object],
    *,
    embedded: bool = False,
) -> web.Application:
    """`authenticate` raises `PleatError` for an `Authorization` header that it does not know."""

    # The services check the token too. Here it spares reading a stranger's body, and keeps the
    # gateway shut when the services were started with no tokens.
    @web.middleware
    async def check_token(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.route.name not in _PUBLIC:
            authenticate(request.headers.get("Authorization"))
        return await handler(request)

    app = web.Application(
        middlewares=[shape_errors, refuse_other_sites(allowed_hosts), check_token],
        client_max_size=limits.max_request_bytes,
    )
    app[CLIENT], app[LIMITS] = client, limits
    app.on_response_prepare.append(add_safety_headers)
    app.add_routes([*completions.routes, *pages.routes])
    app.router.add_get("/", _page("index.html"), name="chat")
    app.router.add_get("/review", _page("review.html"), name="review")
    app.router.add_static("/pages", _PAGES, name="files")
    return app


def _page(name: str) -> Handler:
    async def send(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGES / name)

    return send
