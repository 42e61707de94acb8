"""A small real model on this machine: Ollama from conda-forge, serving SmolLM2.

It needs no key and no root, and all of it is kept in the user's cache folder. To serve one until
Ctrl-C: `python -m demo.local_model 1.7B --window 8192`.
"""

import argparse
import asyncio
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import rattler
from huggingface_hub import hf_hub_download
from rich.console import Console

SIZES = ("135M", "360M", "1.7B")
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pleat"

_FILES = (
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "model.safetensors",
)
_MODELFILE = '''FROM .
TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""
PARAMETER stop <|im_end|>
'''
_console = Console(stderr=True, highlight=False)


@dataclass(frozen=True)
class LocalModel:
    name: str
    url: str


@contextmanager
def local_model(size: str = "360M", window: int = 2048) -> Iterator[LocalModel]:
    """Serve SmolLM2 on a free loopback port, and stop the server afterwards."""
    port = free_port()
    name = f"smollm2:{size.lower()}"
    environment = os.environ | {
        "HOME": str(CACHE),  # Ollama writes a key pair there.
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(CACHE / "models"),
        "OLLAMA_CONTEXT_LENGTH": str(window),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_NOPRUNE": "1",  # Another server may be writing to the same folder.
    }
    with _once("ollama") as needed:
        if needed:
            _console.print(f"Installing Ollama from conda-forge into {CACHE}")
            asyncio.run(_install_ollama())
    ollama = str(CACHE / "ollama/bin/ollama")
    with running([ollama, "serve"], port, CACHE / "ollama.log", environment):
        with _once(name) as needed:
            if needed:
                folder = _download(size)
                with _console.status(f"Converting {name} for Ollama"):
                    create = [ollama, "create", name, "--quantize", "q8_0"]
                    result = subprocess.run(
                        create, cwd=folder, env=environment, capture_output=True, text=True
                    )
                if result.returncode:
                    sys.exit(f"Ollama could not convert {name}:\n{result.stderr[-2000:]}")
                shutil.rmtree(folder)
        yield LocalModel(name, f"http://127.0.0.1:{port}")


@contextmanager
def running(
    command: Sequence[str], port: int, log: Path, environment: Mapping[str, str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """Run a server from when its port answers to the end of the block."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=environment, stdout=output, stderr=output, start_new_session=True
        )
    try:
        deadline = time.monotonic() + 120
        while not _answers(port):
            if process.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{' '.join(command)} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)
        yield process
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # Its own children too.
        process.wait()


def exit_on_signals() -> None:
    """Make a signal unwind the stack, so that the servers are stopped."""
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda number, _: sys.exit(128 + number))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _once(step: str) -> Iterator[bool]:
    """Say whether a step is still to be done. One that was interrupted is done again."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / f"{step}.done").open("a") as marker:
        fcntl.flock(marker, fcntl.LOCK_EX)
        needed = marker.seek(0, os.SEEK_END) == 0
        yield needed
        if needed:
            marker.write("done\n")


async def _install_ollama() -> None:
    records = await rattler.solve(
        ["conda-forge"],
        ["ollama * cpu*"],
        gateway=rattler.Gateway(cache_dir=CACHE / "conda"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, CACHE / "ollama", cache_dir=CACHE / "conda/packages")


def _download(size: str) -> Path:
    repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    _console.print(f"Downloading {repository} (Apache 2.0) from Hugging Face")
    folder = CACHE / f"download-{size}"
    for file in _FILES:
        hf_hub_download(repository, file, local_dir=folder)
    (folder / "Modelfile").write_text(_MODELFILE)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve SmolLM2 with Ollama until Ctrl-C.")
    parser.add_argument("size", nargs="?", default="360M", choices=SIZES)
    parser.add_argument("--window", type=int, default=8192)
    arguments = parser.parse_args()
    exit_on_signals()
    with local_model(arguments.size, arguments.window) as model:
        print(f'model = "ollama_chat/{model.name}"\napi_base = "{model.url}"', flush=True)
        signal.pause()


if __name__ == "__main__":
    main()
