"""The tables that both services share. They hold hashes, never an id."""

import hashlib
from pathlib import Path

import msgspec
import sqlalchemy as sa

MIGRATIONS = Path(__file__).with_name("migrations")

metadata = sa.MetaData()
leases = sa.Table(
    "leases",
    metadata,
    sa.Column("name", sa.LargeBinary, primary_key=True),
    sa.Column("holder", sa.LargeBinary, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)
forgets = sa.Table(
    "forgets",
    metadata,
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("target", sa.LargeBinary, nullable=False),
    sa.Column("ran_at", sa.Double, nullable=False),
)


def hashed(name: str | tuple[str, ...]) -> bytes:
    return hashlib.blake2b(msgspec.json.encode(name), digest_size=16).digest()
