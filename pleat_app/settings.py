"""Reads the settings: the defaults, then a TOML file, then the `PLEAT_…` variables."""

import difflib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, get_args, get_origin

import msgspec
from pydantic import BaseModel, Field, ValidationError

from context_service.settings import ContextSettings
from distill_service.settings import DistillSettings
from pleat.errors import StartError
from pleat.models.settings import ModelSettings
from pleat.server.settings import ServerSettings
from pleat_gateway.settings import GatewaySettings

SERVICES = ("context", "distill")

_NOT_A_SETTING = re.compile(
    r"PLEAT_(CONFIG=|ADDRESS=|TOKEN=|DEMO_)"
    # What Kubernetes sets for a Service whose name starts with `pleat`:
    r"|PLEAT_(\w+_)?(SERVICE_HOST=|SERVICE_PORT|PORT=tcp://|PORT_\d+_TCP)"
)

Location = tuple[str, ...]
Table = dict[str, Any]


class Settings(ServerSettings):
    context: ContextSettings = ContextSettings()
    distill: DistillSettings = DistillSettings()
    gateway: GatewaySettings = GatewaySettings()
    models: dict[str, ModelSettings] = Field(default_factory=dict)


def load_settings(path: Path | None, environment: Mapping[str, str]) -> Settings:
    table = _read_file(path) if path else {}
    # A variable is always text. The file has types, so there `"no"` is not taken for `false`.
    problems = dict(_type_problems(table))
    variables = _add_variables(table, environment)
    try:
        settings = Settings.model_validate(table)
    except ValidationError as failure:
        problems = {_location(error): _explain(error) for error in failure.errors()} | problems
    if problems:
        lines = (f"{_name(at, variables)}: {problem}" for at, problem in problems.items())
        raise StartError("\n".join(lines))
    return settings


def setting_names(section: type[BaseModel] = Settings, at: Location = ()) -> Iterator[Location]:
    """Every setting, with `NAME` where the user chooses one."""
    for name, field in section.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        inner = [kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)]
        if inner:
            named = ("NAME",) if get_origin(field.annotation) is dict else ()
            yield from setting_names(inner[0], (*at, name, *named))
        else:
            yield (*at, name)


def _read_file(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise StartError(f"{path}: cannot read the settings: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StartError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise StartError(f"{path}: is not valid TOML: {error}") from None


def _type_problems(table: Table) -> Iterator[tuple[Location, str]]:
    try:
        Settings.model_validate_json(msgspec.json.encode(table), strict=True)
    except ValidationError as failure:
        for error in failure.errors():
            if error["type"].endswith("_type"):
                yield _location(error), _explain(error)


def _add_variables(table: Table, environment: Mapping[str, str]) -> dict[Location, str]:
    """Put the variables' values in the table, and say which variable went where."""
    values = {
        name: _parsed(value)
        for name, value in sorted(environment.items())  # A table comes before its keys.
        if name.startswith("PLEAT_") and not _NOT_A_SETTING.match(f"{name}={value}")
    }
    secrets = {*_named_variables(table), *_named_variables(values)}
    return {_put(table, name, value): name for name, value in values.items() if name not in secrets}


def _put(table: Table, variable: str, value: object) -> Location:
    at: Location = ()
    *sections, last = variable.removeprefix("PLEAT_").lower().split("__")
    for section in sections:
        # A variable cannot spell `local-3.2`, so `LOCAL_3_2` stands for it.
        key = next((key for key in table if re.sub(r"\W", "_", key.lower()) == section), section)
        if not isinstance(table.get(key), dict):
            table[key] = {}
        at, table = (*at, key), table[key]
    table[last] = value
    return (*at, last)


def _parsed(value: str) -> object:
    """Lists and tables are JSON. Other text, such as `[::1]:80`, is left for pydantic."""
    try:
        return msgspec.json.decode(value, type=list[Any] | Table)
    except msgspec.DecodeError:
        return value


def _named_variables(table: Table) -> Iterator[str]:
    """The variables that settings such as `api_key_env` name. They are not settings themselves."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _named_variables(value)
        elif key.lower().endswith("_env") and isinstance(value, str):
            yield value


def _location(error: Mapping[str, Any]) -> Location:
    return tuple(map(str, error["loc"]))


def _name(at: Location, variables: Mapping[Location, str]) -> str:
    """The setting's name, and the variables that set it or a part of it."""
    given = [name for place, name in variables.items() if place[: len(at)] == at[: len(place)]]
    return ".".join(at) + (f" ({', '.join(given)})" if given else "")


def _explain(error: Mapping[str, Any]) -> str:
    if error["type"] != "extra_forbidden":
        return str(error["msg"]).removeprefix("Value error, ")
    names = {".".join(at[:end]) for at in setting_names() for end in range(1, len(at) + 1)}
    for near in difflib.get_close_matches(".".join(_location(error)).lower(), names, n=1):
        variable = "PLEAT_" + near.upper().replace(".", "__")
        return f"is not a setting. The nearest is {near} ({variable})."
    return "is not a setting."
