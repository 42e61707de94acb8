"""The process-wide set-up of a command that serves."""

import contextlib
import resource
import sys

from pleat.server.logs import configure_logs
from pleat_app.settings import Settings


def prepare_process(settings: Settings) -> None:
    if settings.otlp_endpoint:
        from pleat.server.tracing import link_log

        configure_logs(settings.log_level, [link_log])
    else:
        configure_logs(settings.log_level)
    sys.setswitchinterval(0.001)  # How long a busy thread keeps the event loop waiting.
    # Each stream holds a socket, and the usual soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
