"""`pleat facts import`: stores a file's facts in the settings' database, with no model call."""

import argparse
from collections import defaultdict

import uvloop

from pleat.client import Client
from pleat.config.database_url import without_password
from pleat.errors import PleatError, invalid
from pleat_app import embedded
from pleat_app.process import configure_logs
from pleat_app.settings import Settings
from pleat_cli.fact_file import Record, read_facts
from pleat_cli.terminal import one_line, print_json

_BATCH = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=["import"])
    parser.add_argument("file", help="JSON, JSON Lines or what mem0's get_all gives; - for stdin")
    parser.add_argument("--tenant", help="whose facts they are, where the file does not say")
    parser.add_argument("--user", help="the same, for the user")
    parser.add_argument(
        "--reviewer", default="import", help="who vouches for them, for the history"
    )
    parser.add_argument("--json", action="store_true", help="print the counts as one line of JSON")


def run(arguments: argparse.Namespace, settings: Settings) -> int:
    configure_logs("error")
    try:
        records = read_facts(arguments.file)
        scopes = _by_scope(records, arguments)
        added, withheld = uvloop.run(_store(scopes, arguments.reviewer, settings))
    except PleatError as error:  # It may quote the file.
        raise PleatError(error.reason, one_line(error.message)) from None
    known = len(records) - added - len(withheld)
    if arguments.json:
        print_json({"added": added, "known": known, "withheld": withheld, "users": len(scopes)})
        return 0
    for place in withheld:
        print(f"{place}: withheld, since it holds a secret")
    whose = f"{len(scopes)} users"
    if len(scopes) == 1:
        whose = "tenant {!r}, user {!r}".format(*next(iter(scopes)))
    print(f"{added} added, {known} already known, {len(withheld)} withheld")
    print(f"For {whose}, in {without_password(settings.database_url)}")
    return 0


def _by_scope(
    records: list[Record], arguments: argparse.Namespace
) -> dict[tuple[str, str], list[Record]]:
    scopes = defaultdict(list)
    tenants, users = (_owners(records, key, getattr(arguments, key)) for key in ("tenant", "user"))
    for tenant, user, record in zip(tenants, users, records, strict=True):
        scopes[tenant, user].append(record)
    return scopes


def _owners(records: list[Record], key: str, given: str | None) -> list[str]:
    """Return each record's tenant or user. A guess would give one person another's facts."""
    named = [getattr(record, key) for record in records]
    some_are_named = any(owner is not None for owner in named)
    for record, owner in zip(records, named, strict=True):
        if owner is None and given is None and some_are_named:
            raise invalid(record.place, f"names no {key}, though other records do. Give it one.")
        if None not in (owner, given) and owner != given:
            problem = f"belongs to {key} {owner[:80]!r}, not {given!r}. Leave out --{key}."
            raise invalid(record.place, problem)
    return [owner or given or "" for owner in named]


async def _store(
    scopes: dict[tuple[str, str], list[Record]], reviewer: str, settings: Settings
) -> tuple[int, list[str]]:
    """Return how many facts were new, and the places of those that were withheld."""
    added, withheld = 0, []
    # Whoever can open the database needs no token, and no model's key.
    async with embedded(Settings(database_url=settings.database_url)) as client:
        for (tenant, user), records in scopes.items():
            for start in range(0, len(records), _BATCH):
                batch = records[start : start + _BATCH]
                new, secret = await _add(client.using(tenant=tenant, user=user), batch, reviewer)
                added += new
                withheld += secret
    return added, withheld


async def _add(client: Client, batch: list[Record], reviewer: str) -> tuple[int, list[str]]:
    try:
        response = await client.add_facts([record.fact for record in batch], reviewer=reviewer)
    except PleatError as error:
        stopped = f"The import stopped at {batch[0].place}, and is safe to run again"
        raise PleatError(error.reason, f"{stopped}: {error.message}") from None
    return response.added, [batch[index].place for index in response.withheld]
