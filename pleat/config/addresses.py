"""Addresses as the settings give them: `127.0.0.1:50051`, `localhost:8000`, `[::1]:9464`."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator

_ADDRESS = re.compile(r"(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]+)):([0-9]{1,5})")
_THIS_MACHINE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def split(address: str) -> tuple[str, int]:
    """The host, without brackets, and the port."""
    match = _ADDRESS.fullmatch(address)
    if not match or int(match[3]) > 65535:
        raise ValueError("must be HOST:PORT, such as 127.0.0.1:8000 or [::1]:8000")
    return match[1] or match[2], int(match[3])


def join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach it. No name but `localhost` is trusted to."""
    host, _ = split(address)
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def dialable(address: str) -> str:
    """Where a client on this machine finds a server that listens at `address`."""
    host, port = split(address)
    return join(_THIS_MACHINE.get(host, host), port)


Address = Annotated[str, AfterValidator(lambda address: join(*split(address)))]
