"""Kept until the wiring imports `rpc`."""

from context_service.rpc import open_service

__all__ = ["open_service"]
