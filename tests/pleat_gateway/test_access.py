"""Who can use the gateway: tokens, certificates, addresses and other web sites."""

import ssl

import aiohttp
import pytest
import trustme

from pleat.errors import StartError
from tests.pleat_gateway.chats import HI
from tests.support.model_server import Raw

CHAT = {"model": "m", "messages": HI}
TOKEN = "a-token-for-the-shop"


@pytest.fixture
def access(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    return {"tokens": {"shop": {"token_env": "SHOP_TOKEN", "tenants": ["shop"]}}}


async def status(site, path="/v1/chat/completions", body=CHAT, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    async with site.http.request("POST" if body else "GET", path, json=body, headers=headers) as r:
        return r.status


async def test_the_services_judge_the_callers_token(start, access):
    site = await start(access=access)
    shop = {"Authorization": f"Bearer {TOKEN}", "X-Pleat-Tenant": "shop"}
    assert await status(site, **shop) == 200
    assert await status(site) == 401
    assert await status(site, Authorization="Bearer wröng") == 401
    assert await status(site, **shop | {"X-Pleat-Tenant": "bank"}) == 403
    assert await status(site, "/pleat/resolve", {"id": "1", "decision": "approve"}, **shop) == 403
    assert await status(site, "/", None) == await status(site, "/pages/chat/main.js", None) == 200


async def test_it_asks_for_a_token_even_if_the_services_do_not(site, gateway_for, access):
    url = await gateway_for(site.services.addresses, access=access)
    async with aiohttp.request("POST", f"{url}/v1/chat/completions", json=CHAT) as response:
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")


async def test_it_will_not_start_open_to_other_machines_or_on_a_taken_port(site, gateway_for):
    with pytest.raises(StartError, match=r"gateway\.listen: other machines"):
        await gateway_for(site.services.addresses, {"listen": "0.0.0.0:0"})
    with pytest.raises(StartError, match=r"gateway\.listen: cannot listen"):
        await gateway_for(site.services.addresses, {"listen": site.url.removeprefix("http://")})


async def test_under_mutual_tls_it_lends_its_certificate_to_nobody(start, tmp_path):
    authority = trustme.CA()
    certificate = authority.issue_cert("127.0.0.1")
    ca, pair = tmp_path / "ca.pem", tmp_path / "pair.pem"
    authority.cert_pem.write_to_path(ca)
    certificate.private_key_and_cert_chain_pem.write_to_path(pair)
    files = {"cert_file": pair, "key_file": pair}
    site = await start(
        tls={**files, "client_ca_file": ca}, gateway={"service_tls": {**files, "ca_file": ca}}
    )
    caller = ssl.create_default_context(cafile=ca)
    with pytest.raises(aiohttp.ClientConnectionError):
        await site.http.post("/v1/chat/completions", json=CHAT, ssl=caller)
    certificate.configure_cert(caller)
    assert (await site.http.post("/v1/chat/completions", json=CHAT, ssl=caller)).status == 200


async def test_only_known_host_names_are_served(start):
    site = await start(gateway={"allowed_hosts": ["Chat.example"]})
    for host in ("localhost:1", "LOCALHOST", "[::1]:8000", "127.0.0.1", "chat.example:443"):
        assert await status(site, Host=host) == 200
    for host in ("other.example", "localhost.other.example", "127.0.0.1.other.example", "["):
        assert await status(site, Host=host) == await status(site, "/", None, Host=host) == 403


async def test_requests_from_other_sites_are_refused(site, model):
    assert await status(site, Sec_Fetch_Site="cross-site") == 403
    assert await status(site, Sec_Fetch_Site="same-site") == 403  # Another port of this machine.
    assert await status(site, Sec_Fetch_Site="cross-site", Sec_Fetch_Dest="document") == 403
    assert await status(site, Origin="http://other.example") == 403
    assert await status(site, Origin="null") == 403
    assert model.calls == []
    assert await status(site, Origin=site.url) == 200
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    assert await status(site, "/", None, **link) == 200


@pytest.mark.browser
async def test_another_site_in_the_same_browser_cannot_use_it(site, browser, model, model_server):
    model_server.pages["/"] = Raw("<h1>Another site</h1>", headers={"Content-Type": "text/html"})
    page = await browser.new_page()
    await page.goto(model_server.url)
    outcomes = await page.evaluate(
        """async ([url, chat]) => {
          const post = { method: "POST", body: JSON.stringify(chat) };
          const embed = (tag, src) => new Promise((onload, onerror) => document.body.append(
            Object.assign(document.createElement(tag), { src, onload, onerror })));
          const tries = await Promise.allSettled([
            fetch(`${url}/v1/models`),
            fetch(`${url}/v1/chat/completions`, post),
            fetch(`${url}/v1/chat/completions`, { ...post, mode: "no-cors" }),
            embed("script", `${url}/pages/shared/api.js`),
          ]);
          await embed("iframe", `${url}/review`);
          return tries.map((each) => each.status);
        }""",
        [site.url, CHAT],
    )
    assert outcomes == ["rejected"] * 4
    assert model.calls == []
    assert page.frames[1].url.startswith("chrome-error:")


@pytest.mark.browser
async def test_a_name_that_was_pointed_at_this_machine_gets_nothing(site, browser):
    page = await browser.new_page()
    # Chromium itself resolves every name under `.localhost` to loopback.
    response = await page.goto(site.url.replace("127.0.0.1", "rebound.localhost"))
    assert response.status == 403
    assert await page.evaluate("fetch('/v1/models').then((r) => r.ok, () => false)") is False
