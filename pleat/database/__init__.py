"""One SQLAlchemy schema on SQLite or PostgreSQL, kept off the event loop."""

from pleat.database.database import Database
from pleat.database.dialects import insert
from pleat.database.tables import MIGRATIONS

__all__ = ["MIGRATIONS", "Database", "insert"]
