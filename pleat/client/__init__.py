"""The Python client of both services. Messages and tools are OpenAI-format dicts."""

from pleat.client.blocking import SyncClient
from pleat.client.client import Client, Decision, Status
from pleat.client.transport import Tls
from pleat.client.values import Delta, FitReport, Fitted, NewFact, PromptOptions, Reply, as_dict
from pleat.errors import PleatError, Reason

__all__ = [
    "Client",
    "Decision",
    "Delta",
    "FitReport",
    "Fitted",
    "NewFact",
    "PleatError",
    "PromptOptions",
    "Reason",
    "Reply",
    "Status",
    "SyncClient",
    "Tls",
    "as_dict",
]
