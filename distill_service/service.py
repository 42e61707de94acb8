from distill_service.rpc import open_service

__all__ = ["open_service"]
