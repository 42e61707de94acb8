"""Pleat inside other frameworks. The host calls the model, and Pleat fits each request to it."""

import hashlib
import os

from pleat.client import PleatError, Reason

TIMEOUT_SECONDS = 150.0  # Longer than a `Fit` waits for a summary.


def connection_settings(address: str | None = None, token: str | None = None) -> tuple[str, str]:
    """Return the context service's address and a token, by default from the environment."""
    address = address or os.environ.get("PLEAT_ADDRESS") or "127.0.0.1:50051"
    return address, os.environ.get("PLEAT_TOKEN", "") if token is None else token


def external_name(model: str, deployment: object) -> str:
    """Return Pleat's name for a LiteLLM model string that only the host can call.

    Two deployments of one model may have different windows, so each has a label. It is a hash,
    since a deployment's address may hold a key.
    """
    return f"external/{model}#{hashlib.sha256(str(deployment).encode()).hexdigest()[:12]}"


def is_callers_fault(error: PleatError) -> bool:
    return error.reason in (Reason.INVALID_REQUEST, Reason.TOOLS_UNSUPPORTED)
