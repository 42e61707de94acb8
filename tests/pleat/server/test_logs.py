import json
import subprocess
import sys

# Logging is set up for a whole process, so this runs in one of its own.
SCRIPT = """
import logging, structlog
from pleat.server.logs import configure_logs

def fail(text):
    try:
        raise KeyError(text)
    except KeyError as error:
        raise ValueError(text) from error

configure_logs("info")
log = structlog.get_logger()
log.debug("too_fine")
try:
    fail("private words")
except ValueError as error:
    log.exception("ours", count=1, stray=error)
    logging.getLogger("library").exception(f"Failed on {error}")
"""


def test_an_exception_is_logged_as_types_and_frames_without_its_message():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    ours, theirs = map(json.loads, output.splitlines())
    assert (ours["event"], ours["level"], ours["count"]) == ("ours", "error", 1)
    assert ours["exception"] == theirs["exception"]
    assert ours["exception"] == [
        {"type": "ValueError", "frames": ["__main__:15 <module>", "__main__:9 fail"]},
        {"type": "KeyError", "frames": ["__main__:7 fail"]},
    ]
    assert theirs["logger"] == "library"
    assert "private" not in output
