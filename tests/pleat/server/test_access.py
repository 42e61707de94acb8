import ssl

import aiohttp
import grpc
import pytest
import trustme
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from pleat.config.limits import Limits
from pleat.context.v1 import context_pb2 as pb
from pleat.context.v1.context_pb2_grpc import ContextServiceStub
from pleat.distill.v1 import distill_pb2
from pleat.errors import StartError
from pleat.server import monitoring
from pleat.server.access import Access
from pleat.server.requests import RequestReader
from pleat.server.server import Server
from pleat.server.settings import ServerSettings
from tests.support.services import failure_of, reason_of

GRANTS = {
    "chatter": {},
    "reviewer": {"rights": ["review"]},
    "acme": {"tenants": ["acme"]},
    "scraper": {"rights": []},
}


def bearer(name):
    return [("authorization", f"Bearer {name}-0123456789abcdef")]


@pytest.fixture
def access(monkeypatch):
    for name in GRANTS:
        monkeypatch.setenv(f"TOKEN_{name}", f"{name}-0123456789abcdef")
    return {"tokens": {name: {"token_env": f"TOKEN_{name}", **it} for name, it in GRANTS.items()}}


@pytest.fixture
def authority():
    return trustme.CA()


@pytest.fixture
def tls(authority, tmp_path):
    issued = authority.issue_cert("127.0.0.1")
    blobs = {
        "cert_file": issued.cert_chain_pems[0],
        "key_file": issued.private_key_pem,
        "client_ca_file": authority.cert_pem,
    }
    for name, blob in blobs.items():
        blob.write_to_path(tmp_path / name)
    return {name: tmp_path / name for name in blobs}


@pytest.fixture
def metrics_off_loopback(monkeypatch):
    monkeypatch.setattr(monitoring, "is_loopback", lambda _: False)


def check(context="127.0.0.1:0", metrics="127.0.0.1:0", **settings):
    checked = ServerSettings(**settings)
    Server(checked, Access(checked), {"context": context, "metrics": metrics})


async def http_status(url, **options):
    async with aiohttp.ClientSession() as session, session.get(url, **options) as reply:
        return reply.status


@pytest.mark.parametrize(
    ("name", "setting"), [("context", "context.listen"), ("metrics", "metrics_")]
)
def test_an_open_address_needs_something_that_checks_callers(name, setting, access, tls):
    exposed = {name: "0.0.0.0:1"}
    for unguarded in ({}, {"tls": {**tls, "client_ca_file": None}}):
        with pytest.raises(StartError, match=f"^{setting}.*other machines"):
            check(**exposed, **unguarded)
    for guard in ({"access": access}, {"tls": tls}, {"access": {"mesh": True}}):
        check(**exposed, **guard)


@pytest.mark.parametrize(
    ("value", "problem"),
    [("", "not set"), ("short", "16 or more"), ("chatter-0123456789abcdef", "same token")],
)
def test_an_unusable_token_stops_the_start(access, monkeypatch, value, problem):
    monkeypatch.setenv("TOKEN_acme", value)
    with pytest.raises(StartError, match=f"^access.tokens.acme.*{problem}"):
        check(access=access)


async def test_a_token_file_may_be_saved_on_windows(runtime, tmp_path):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbffile-0123456789abcdef\r\n")
    pleat = await runtime(access={"tokens": {"file": {"token_file": tmp_path / "token"}}})
    await pleat.context.Fit(pb.FitRequest(), metadata=bearer("file"))


@pytest.mark.parametrize(
    "metadata",
    [[], bearer("stranger"), [("authorization", "Basic chatter-0123456789abcdef")]],
)
async def test_calls_need_a_known_token_and_health_does_not(runtime, access, metadata):
    pleat = await runtime(access=access)
    for call in (
        pleat.context.Fit(pb.FitRequest(), metadata=metadata),
        pleat.context.Chat(pb.ChatRequest(), metadata=metadata),
    ):
        assert await reason_of(call) == "UNAUTHENTICATED"
    health = await HealthStub(pleat.channels["context"]).Check(HealthCheckRequest())
    assert health.status == HealthCheckResponse.SERVING


async def test_reviewing_and_chatting_are_separate_rights(runtime, access):
    stub = (await runtime(access=access)).context
    allowed = {
        (name, method)
        for name in ("chatter", "reviewer", "scraper")
        for method in ("Fit", "Compact", "GetSummary")
        if await getattr(stub, method)(
            getattr(pb, f"{method}Request")(), metadata=bearer(name)
        ).code()
        != grpc.StatusCode.PERMISSION_DENIED
    }
    assert allowed == {
        ("chatter", "Fit"),
        ("chatter", "GetSummary"),
        ("reviewer", "Compact"),
        ("reviewer", "GetSummary"),
    }


async def test_a_bound_token_reaches_only_its_tenants(runtime, access):
    stub = (await runtime(access=access)).context
    await stub.Forget(pb.ForgetRequest(scope={"tenant": "acme"}), metadata=bearer("acme"))
    await stub.ListModels(pb.ListModelsRequest(), metadata=bearer("acme"))
    for scope in ({"tenant": "Acme"}, {"user": "acme"}, None):
        call = stub.Forget(pb.ForgetRequest(scope=scope), metadata=bearer("acme"))
        assert await reason_of(call) == "PERMISSION_DENIED"


def test_the_tenant_is_found_in_every_request_that_has_data():
    services = [*pb.DESCRIPTOR.services_by_name.values()]
    services += distill_pb2.DESCRIPTOR.services_by_name.values()
    unscoped = [
        method.name
        for service in services
        for method in service.methods
        if "tenant"
        not in (reader := RequestReader(method.input_type, Limits())).check(reader.type())
    ]
    assert unscoped == ["ListModels"]


@pytest.mark.parametrize("mutual", [False, True])
async def test_tls_admits_the_callers_that_it_should(runtime, tls, authority, mutual):
    pleat = await runtime(tls=tls if mutual else {**tls, "client_ca_file": None})

    async def admitted(issuer):
        issued = issuer and issuer.issue_cert("gateway")
        pair = (issued.private_key_pem.bytes(), issued.cert_chain_pems[0].bytes()) if issued else ()
        credentials = grpc.ssl_channel_credentials(authority.cert_pem.bytes(), *pair)
        async with grpc.aio.secure_channel(pleat.addresses["context"], credentials) as channel:
            call = ContextServiceStub(channel).Fit(pb.FitRequest())
            return await call.code() == grpc.StatusCode.OK

    assert await admitted(authority)
    assert await admitted(None) == await admitted(trustme.CA()) == (not mutual)
    plain = await failure_of(pleat.context.Fit(pb.FitRequest()))
    assert plain.code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("name", ["cert_file", "key_file", "client_ca_file"])
def test_a_bad_certificate_file_is_named(tls, name):
    tls[name].write_text("not PEM")
    with pytest.raises(StartError, match=name):
        check(tls=tls)
    tls[name].unlink()
    with pytest.raises(StartError, match=f"tls.{name}: cannot read"):
        check(tls=tls)


async def test_open_metrics_need_a_token(runtime, access, metrics_off_loopback):
    base = f"http://{(await runtime(access=access)).addresses['metrics']}"
    assert await http_status(f"{base}/metrics") == 401
    assert await http_status(f"{base}/metrics", headers=bearer("scraper")) == 200
    assert await http_status(f"{base}/healthz") == 200


async def test_open_metrics_need_a_certificate(runtime, tls, authority, metrics_off_loopback):
    base = f"https://{(await runtime(tls=tls)).addresses['metrics']}"
    client = ssl.create_default_context(cafile=tls["client_ca_file"])
    assert await http_status(f"{base}/metrics", ssl=client) == 403
    assert await http_status(f"{base}/healthz", ssl=client) == 200
    authority.issue_cert("prometheus").configure_cert(client)
    assert await http_status(f"{base}/metrics", ssl=client) == 200
