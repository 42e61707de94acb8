"""Generate the typed Python stubs from the protos: `python -m scripts.generate_stubs FOLDER`."""

import os
import re
import subprocess
import sys
from pathlib import Path

PROTOS = Path(__file__).parents[1] / "protos"
# Generated code refuses any library older than its generator, although it uses nothing new.
# tests/deploy/test_client_package.py runs it on the oldest that the client allows.
_VERSION_CHECKS = re.compile(
    r"^from google.protobuf import runtime_version.*?\n"
    r"|^_runtime_version.Validate.*?^\)\n"
    r"|^GRPC_GENERATED_VERSION.*?^    \)\n",
    re.MULTILINE | re.DOTALL,
)


def generate(out: Path) -> None:
    protos = sorted(PROTOS.rglob("*.proto"))
    services = [proto for proto in protos if "\nservice " in proto.read_text()]
    _protoc(f"--python_out={out}", f"--mypy_out=quiet:{out}", *protos)
    _protoc(f"--grpc_python_out={out}", f"--mypy_grpc_out=quiet:{out}", *services)
    for module in out.glob("pleat/*/v1/*_pb2*.py"):
        module.write_text(_VERSION_CHECKS.sub("", module.read_text()))


def _protoc(*arguments: str | Path) -> None:
    plugins = {**os.environ, "PATH": str(Path(sys.executable).parent)}
    command = [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", *arguments]
    subprocess.run(command, check=True, env=plugins)


if __name__ == "__main__":
    generate(Path(sys.argv[1]))
