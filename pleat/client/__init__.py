"""The Python client of both services. Messages and tools are OpenAI-format dicts."""

from pleat.client.calls import Client, Decision, Status
from pleat.client.channels import Tls
from pleat.client.values import Delta, FitReport, Fitted, PromptOptions, Reply, as_dict
from pleat.errors import PleatError, Reason

__all__ = [
    "Client",
    "Decision",
    "Delta",
    "FitReport",
    "Fitted",
    "PleatError",
    "PromptOptions",
    "Reason",
    "Reply",
    "Status",
    "Tls",
    "as_dict",
]
