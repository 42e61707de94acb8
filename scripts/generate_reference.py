"""Write the API reference from the protos: `python -m scripts.generate_reference FILE`."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)

_HEAD = """\
# API reference

Generated from the comments in [`protos/`](../protos) by `make protos`. Both services also serve
gRPC health and reflection. [ErrorReason](#errorreason) lists every way in which a call fails.
"""
# Field numbers in descriptor.proto, by which a comment says what it belongs to.
_MESSAGES, _ENUMS, _SERVICES, _MEMBERS = 4, 5, 6, 2


def reference() -> str:
    command = [Path(sys.executable).with_name("buf"), "build", "--exclude-imports", "-o", "-"]
    image = subprocess.check_output(command, cwd=Path(__file__).parents[1])
    files = sorted(FileDescriptorSet.FromString(image).file, key=lambda f: not f.service)
    return "\n".join([_HEAD, *(block for file in files for block in _file(file))])


def _file(file: FileDescriptorProto) -> Iterator[str]:
    comments = {
        tuple(place.path): " ".join(place.leading_comments.split()).replace("|", "\\|")
        for place in file.source_code_info.location
    }

    def section(name: str, at: tuple[int, int], head: str, rows: list[str]) -> str:
        rule = "|---" * (head.count("|") + 2) + "|\n"
        lines = (f"| {row} | {comments[*at, _MEMBERS, n]} |\n" for n, row in enumerate(rows))
        table = f"\n| {head} | |\n{rule}{''.join(lines)}" if rows else ""
        return f"### {name}\n\n{comments[at]}\n{table}"

    yield f"## {file.name}\n"
    for n, service in enumerate(file.service):
        rpcs = [
            f"`{m.name}` | {_link(m.input_type)} | {'stream ' * m.server_streaming}"
            + _link(m.output_type)
            for m in service.method
        ]
        yield section(service.name, (_SERVICES, n), "RPC | Request | Response", rpcs)
    for n, message in enumerate(file.message_type):
        fields = [f"`{field.name}` | {_type(field, message)}" for field in message.field]
        yield section(message.name, (_MESSAGES, n), "Field | Type", fields)
    for n, enum in enumerate(file.enum_type):
        yield section(enum.name, (_ENUMS, n), "Value", [f"`{v.name}`" for v in enum.value])


def _type(field: FieldDescriptorProto, message: DescriptorProto) -> str:
    name = _link(field.type_name) or field.Type.Name(field.type).removeprefix("TYPE_").lower()
    if field.proto3_optional:
        return f"optional {name}"
    if field.HasField("oneof_index"):
        return f"{name}, one of `{message.oneof_decl[field.oneof_index].name}`"
    return f"repeated {name}" if field.label == field.LABEL_REPEATED else name


def _link(full_name: str) -> str:
    name = full_name.rpartition(".")[2]
    # Both services have a Forget, and the second heading of a name gets a numbered anchor.
    twin = "-1" if full_name.startswith(".pleat.distill.v1.Forget") else ""
    return f"[{name}](#{name.lower()}{twin})" if full_name.startswith(".pleat.") else name


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(reference())
