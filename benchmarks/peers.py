"""The peers, each installed in an environment of its own."""

import io
import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.chats import Message
from pleat.models.tokens import litellm_folder

_HOME = Path(__file__).parents[1] / ".cache/peers"
_PACKAGES = {
    "headroom": ["headroom-ai==0.42.0"],
    "langchain": ["langchain-core==1.9.8", "tiktoken==0.14.0"],
    "litellm": ["litellm[proxy]==1.108.22"],
    "smg": ["smg==1.13.0"],
    "tensorzero": ["tensorzero==2026.6.0"],
}
_RELEASE = "8da0b9e"  # Pleat 0.1.


def installed(peer: str) -> Path:
    """Return the folder of the peer's programs."""
    return _environment(peer, *_PACKAGES[peer])


def released() -> Path:
    """Return the folder of the last release's programs."""
    source = _HOME / "pleat-0.1-source"
    if not source.exists():
        archive = subprocess.check_output(["git", "archive", _RELEASE], cwd=_HOME.parents[1])
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(source, filter="data")
    return _environment("pleat-0.1", "-c", str(source / "constraints.txt"), str(source))


def _environment(name: str, *requirements: str) -> Path:
    uv, home = str(Path(sys.executable).with_name("uv")), _HOME / name
    if not home.exists():
        print(f"Installing {name}", file=sys.stderr)
        subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, home], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", home / "bin/python"]
    subprocess.run([*install, *requirements], check=True)
    return home / "bin"


def variables() -> dict[str, str]:
    """They keep the peers off the network."""
    local = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
    return {
        **{f"LITELLM_LOCAL_{name}": "True" for name in local.split()},
        **{f"HEADROOM_{name}": "off" for name in ("BEACON", "TELEMETRY", "UPDATE_CHECK")},
        "HEADROOM_OFFLINE": "1",
        "HF_HUB_OFFLINE": "1",
        "LITELLM_LOG": "CRITICAL",
        "LITELLM_MODE": "PRODUCTION",
        "TIKTOKEN_CACHE_DIR": str(litellm_folder() / "litellm_core_utils/tokenizers"),
    }


@dataclass(frozen=True)
class Trimmed:
    messages: list[Message]
    ms: float
    cpu_ms: float


class Trimmer:
    """Runs `trimming.py` in a peer's environment, which times the call in its own process."""

    def __init__(self, worker: subprocess.Popen[bytes]) -> None:
        self._worker = worker

    def trim(self, method: str, messages: list[Message], budget: int) -> Trimmed:
        assert self._worker.stdin and self._worker.stdout
        self._worker.stdin.write(json.dumps([method, messages, budget]).encode() + b"\n")
        self._worker.stdin.flush()
        return Trimmed(**json.loads(self._worker.stdout.readline()))


@contextmanager
def trimmer(peer: str) -> Iterator[Trimmer]:
    command = [installed(peer) / "python", "-P", Path(__file__).with_name("trimming.py"), peer]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | variables(), **pipes) as worker:
        yield Trimmer(worker)
