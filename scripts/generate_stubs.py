"""Generate the typed Python stubs from the protos: `python -m scripts.generate_stubs FOLDER`."""

import os
import subprocess
import sys
from pathlib import Path

PROTOS = Path(__file__).parents[1] / "protos"


def generate(out: Path) -> None:
    protos = sorted(PROTOS.rglob("*.proto"))
    services = [proto for proto in protos if "\nservice " in proto.read_text()]
    _protoc(f"--python_out={out}", f"--mypy_out=quiet:{out}", *protos)
    _protoc(f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}", *services)


def _protoc(*arguments: str | Path) -> None:
    plugins = {**os.environ, "PATH": str(Path(sys.executable).parent)}
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", *arguments]
    subprocess.run(command, check=True, env=plugins)


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
