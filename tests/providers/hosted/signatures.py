"""Signing a model's reasoning, so that a server can tell whether it comes back as it was sent."""

import base64
import hashlib
import json

_HIDDEN = b"." * 600  # A real signature holds the whole reasoning.


def sign(*signed):
    return base64.b64encode(digest(signed) + _HIDDEN).decode()


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).digest()
