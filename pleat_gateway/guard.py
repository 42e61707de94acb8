"""Keeps other web sites out. Loopback alone does not: the user's own browser is on it."""

import ipaddress
from collections.abc import Container

from aiohttp import web

from pleat.errors import PleatError, Reason

SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def reject_other_sites(request: web.Request, allowed_hosts: Container[str]) -> None:
    # A site that points its own name at this machine is same-origin to the browser.
    host = _host_name(request.host)
    if host not in allowed_hosts and not _is_ip_address(host):
        problem = f"the host {host!r} is not listed in gateway.allowed_hosts"
        raise PleatError(Reason.PERMISSION_DENIED, problem)
    if _from_other_site(request) and not _opens_a_page(request):
        raise PleatError(Reason.PERMISSION_DENIED, "other web sites may not use this gateway")


def _host_name(host: str) -> str:
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].lower()


def _is_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def _from_other_site(request: web.Request) -> bool:
    """Browsers send Sec-Fetch-Site to HTTPS and loopback only, and Origin with every POST."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.host


def _opens_a_page(request: web.Request) -> bool:
    return request.method == "GET" and request.headers.get("Sec-Fetch-Dest") == "document"
