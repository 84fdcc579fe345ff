"""Open a database that another program owns, without ever writing to it."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from nightshift.core.errors import Failure

BUSY_SECONDS = 5
SQLITE_HEADER = b"SQLite format 3\0"  # How every database file starts.


@contextmanager
def open_read_only(path: Path) -> Iterator[sqlite3.Connection | None]:
    """Yield a connection, or None if the file does not exist yet. A locked or damaged file is a Failure.

    `mode=ro` sees rows that are still in the WAL and leaves that file alone. A read-write open can delete
    a live WAL, and `immutable=1` misses committed rows.
    """
    try:
        path.stat()
    except FileNotFoundError:
        yield None
        return
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=BUSY_SECONDS)) as db:
            db.text_factory = lambda raw: raw.decode("utf-8", "replace")
            yield db
    except sqlite3.Error as error:
        cure = "try again when its writer is done" if "locked" in str(error) else "check the file and its permissions"
        raise Failure(f"cannot read {path}: {error}; {cure}") from None


def column_names(db: sqlite3.Connection, table: str) -> set[str]:
    """Columns come and go between releases. A missing table has none."""
    return {name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", (table,))}
