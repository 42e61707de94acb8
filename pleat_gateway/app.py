"""Puts the gateway together."""

from collections.abc import Callable, Iterable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from pleat.client import Client
from pleat.config.limits import BytesInFlight, Limits
from pleat.formats.prefixes import Prefixes
from pleat.threads import Threads
from pleat_gateway.errors import FAILURES, error_response
from pleat_gateway.exchange import (
    CLIENT,
    HELD_BYTES,
    IN_FLIGHT,
    LIMITS,
    request_id_of,
    speaks_anthropic,
    token_of,
)
from pleat_gateway.guard import SAFETY_HEADERS, reject_other_sites
from pleat_gateway.relay import THREADS
from pleat_gateway.routes import completions, messages, models, pages, responses
from pleat_gateway.transcripts import CONVERTED

_PAGES = Path(__file__).parent / "pages"
_PUBLIC = ("chat", "review", "files")  # The pages must load before they can ask for a token.
_CACHE_BYTES = 64 << 20


def make_app(
    client: Client,
    limits: Limits,
    allowed_hosts: Iterable[str],
    authenticate: Callable[[str | None], object],
    *,
    embedded: bool = False,
) -> web.Application:
    """Build the gateway. `authenticate` raises `PleatError` for an unknown `Authorization` header.

    `embedded` says that the services run in this process. Only then does the gateway cache any
    text, because `Forget` cannot reach the memory of another process.
    """
    hosts = {"localhost", *(name.lower() for name in allowed_hosts)}
    in_flight = BytesInFlight(limits)

    @web.middleware
    async def serve(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            reject_other_sites(request, hosts)
            # The services check the token too. Here it spares reading a stranger's body, and keeps
            # the gateway shut when the services were started with no tokens.
            if request.match_info.route.name not in _PUBLIC:
                authenticate(f"Bearer {token_of(request)}")
            return await handler(request)
        except FAILURES as failure:
            return error_response(request, failure)
        finally:
            in_flight.release(request.get(HELD_BYTES, 0))

    app = web.Application(middlewares=[serve])
    app[CLIENT], app[IN_FLIGHT], app[LIMITS], app[THREADS] = client, in_flight, limits, Threads()
    app[CONVERTED] = Prefixes(_CACHE_BYTES if embedded else 0)
    app[responses.ITEMS] = Prefixes(_CACHE_BYTES if embedded else 0, shortest=0)
    app.on_response_prepare.append(_add_headers)
    for api in completions, responses, messages, models, pages:
        app.add_routes(api.routes)
    app.router.add_get("/", _page("index.html"), name="chat")
    app.router.add_get("/review", _page("review.html"), name="review")
    app.router.add_static("/pages", _PAGES, name="files")
    return app


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(SAFETY_HEADERS)
    response.headers["X-Request-Id"] = request_id_of(request)
    if speaks_anthropic(request):
        response.headers["Request-Id"] = request_id_of(request)


def _page(name: str) -> Handler:
    async def send(_: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGES / name)

    return send
