import json
import subprocess
import sys

# Logging is set up for a whole process, so this runs in one of its own.
SCRIPT = """
import logging
from pleat.logs import log
from pleat_app.process import configure_logs

def fail(text):
    try:
        raise KeyError(text)
    except KeyError as error:
        raise ValueError(text) from error

configure_logs("warning")
log.info("too_fine")
try:
    fail("private words")
except ValueError as error:
    log.error("ours", count=1, exc_info=error, stray=error)
    logging.getLogger("library").exception(f"Failed on {error}")
"""


def test_an_exception_is_logged_as_types_and_frames_without_its_message():
    output = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True).stderr
    ours, theirs = map(json.loads, output.splitlines())
    assert (ours["event"], ours["level"], ours["count"]) == ("ours", "error", 1)
    assert ours["exception"] == theirs["exception"]
    assert ours["exception"] == [
        {"type": "ValueError", "frames": ["__main__:15 <module>", "__main__:10 fail"]},
        {"type": "KeyError", "frames": ["__main__:8 fail"]},
    ]
    assert theirs["logger"] == "library"
    assert "private" not in output
