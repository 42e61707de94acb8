"""What stops a start."""

import os


class StartError(Exception):
    """A fault in the set-up. The message, shown without a trace, says how to mend it."""


def cannot_listen(setting: str, address: str, error: OSError) -> StartError:
    cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
    return StartError(f"{setting}: cannot listen on {address}: {cause}. Choose another address.")
