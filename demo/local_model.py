"""A small real model on this machine: Ollama from conda-forge, serving SmolLM2.

It needs no key and no root, and all of it is kept in the user's cache folder. To serve one until
Ctrl-C: `python -m demo.local_model 1.7B --window 8192`.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download

from demo.cache import CACHE, installed, once, progress
from demo.processes import exit_on_signals, free_port, running

SIZES = ("135M", "360M", "1.7B")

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


@dataclass(frozen=True)
class LocalModel:
    name: str
    url: str

    @property
    def weights(self) -> Path:
        """A GGUF file, which llama.cpp loads too."""
        manifest = next((CACHE / "models/manifests").glob(f"*/*/{self.name.replace(':', '/')}"))
        largest = max(json.loads(manifest.read_bytes())["layers"], key=lambda layer: layer["size"])
        return CACHE / "models/blobs" / largest["digest"].replace(":", "-")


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
    ollama = str(installed("ollama * cpu*") / "ollama")
    with running([ollama, "serve"], port, CACHE / "ollama.log", environment):
        with once(name) as needed:
            if needed:
                folder = _download(size)
                with progress.status(f"Converting {name} for Ollama"):
                    create = [ollama, "create", name, "--quantize", "q8_0"]
                    result = subprocess.run(
                        create, cwd=folder, env=environment, capture_output=True, text=True
                    )
                if result.returncode:
                    sys.exit(f"Ollama could not convert {name}:\n{result.stderr[-2000:]}")
                shutil.rmtree(folder)
        yield LocalModel(name, f"http://127.0.0.1:{port}")


def _download(size: str) -> Path:
    repository = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    progress.print(f"Downloading {repository} (Apache 2.0) from Hugging Face")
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
