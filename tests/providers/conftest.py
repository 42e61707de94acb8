"""Each provider's settings as the docs give them, pointed at a server on loopback."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.pleat.models.conftest import open_all, open_one, registry  # noqa: F401
from tests.providers.hosted import HostedServer
from tests.providers.hosted.server import AWS, KEY

_DOCS = Path(__file__).parents[2] / "docs/models.md"


@pytest.fixture(scope="session")
def google_key():
    key = rsa.generate_private_key(65537, 2048)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(*form, serialization.NoEncryption()).decode()


@pytest.fixture
def hosted(monkeypatch, tmp_path, google_key):
    """The server, with dummy credentials for every provider and no look-up of real ones."""
    with HostedServer() as server:
        account = {"type": "service_account", "client_email": "pleat@example.invalid"}
        account |= {"private_key": google_key, "token_uri": f"{server.url}/token"}
        # A new name for each test, since LiteLLM keeps a credential under its name.
        (account_file := tmp_path / f"account-{server.port}.json").write_text(json.dumps(account))
        variables = {
            "PROVIDER_KEY": KEY,
            "AWS_ACCESS_KEY_ID": AWS.access_key,
            "AWS_SECRET_ACCESS_KEY": AWS.secret_key,
            "AWS_EC2_METADATA_DISABLED": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": str(account_file),
            "NO_GCE_CHECK": "true",
            # A request for any other host would end at this server, which is no proxy.
            **dict.fromkeys(("http_proxy", "https_proxy"), server.url),
            "no_proxy": "127.0.0.1",
        }
        for name in "AWS_PROFILE", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK":
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture(scope="session")
def sections():
    """The `[models.NAME]` sections of docs/models.md, by name."""
    blocks = re.findall(r"```toml\n(.*?)```", _DOCS.read_text(), re.DOTALL)
    return tomllib.loads("\n".join(blocks))["models"]


@pytest.fixture
def documented(hosted, sections):
    """`documented("claude")` gives that section, pointed at the server, and its scripted model."""

    def documented(name, **more):
        section = sections[name] | {"retries": 0}
        provider, _, model = section["model"].partition("/")
        section["api_base"] = hosted.url + ("/v1" if provider in ("openai", "deepseek") else "")
        if provider not in ("bedrock", "vertex_ai"):
            section["api_key_env"] = "PROVIDER_KEY"
        return section | more, hosted.model(model)

    return documented
