"""Servers that pose as the hosted providers, and reject what the real ones are published to.

Each request is checked against the types in the provider's official SDK, and against its rules on
order, ids, signatures, images, parameters and credentials. Models are scripted as in
`tests.support.model_server`, under their names at the provider.
"""

from tests.providers.hosted.server import HostedServer

__all__ = ["HostedServer"]
