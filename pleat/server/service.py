"""What a service is given, and what it gives back to be served."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from google.protobuf.descriptor import ServiceDescriptor
from prometheus_client import CollectorRegistry

if TYPE_CHECKING:
    from pleat.database import Database
    from pleat.models.registry import Models
    from pleat.threads import Threads


@dataclass(frozen=True)
class Resources:
    database: "Database"
    models: "Models"
    registry: CollectorRegistry
    threads: "Threads"


@dataclass(frozen=True)
class Service:
    """The servicer's methods are named as the RPCs, take the request and raise `PleatError`.

    `review_methods` need the `review` right, `shared_methods` either right, the rest `chat`.
    """

    descriptor: ServiceDescriptor
    servicer: object
    listen: str
    review_methods: frozenset[str] = frozenset()
    shared_methods: frozenset[str] = frozenset()

    def rights_for(self, method: str) -> frozenset[str]:
        """Any one of them is enough."""
        if method in self.shared_methods:
            return frozenset({"chat", "review"})
        return frozenset({"review" if method in self.review_methods else "chat"})
