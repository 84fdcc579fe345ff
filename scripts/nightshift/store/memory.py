"""memory.db: the log, and what has been learned from it."""

from __future__ import annotations

import sqlite3
from contextlib import AbstractContextManager
from datetime import date, datetime
from pathlib import Path
from typing import NamedTuple

from nightshift.store.database import connect, transaction

TABLES = {"daily_log": "daily_log", "lesson": "lessons", "decision": "decisions", "person": "people", "fact": "facts"}
_COLUMNS = """
    id INTEGER PRIMARY KEY AUTOINCREMENT, date TEXT NOT NULL, title TEXT NOT NULL, content TEXT NOT NULL,
    source TEXT NOT NULL, created_at TEXT NOT NULL, updated_at TEXT NOT NULL, last_verified TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'active'"""
MIGRATIONS = (
    "".join(
        f"CREATE TABLE {table} ({_COLUMNS}); CREATE INDEX {table}_by_date ON {table} (date);"
        for table in ("daily_log", "lessons", "decisions", "people", "facts")
    ),
)


class Entry(NamedTuple):
    kind: str
    id: int
    date: str
    title: str
    content: str
    source: str
    created_at: str
    updated_at: str
    last_verified: str
    status: str


def open_memory(home: Path, *, read_only: bool = False) -> AbstractContextManager[sqlite3.Connection]:
    return connect(home / "memory.db", MIGRATIONS, read_only=read_only)


def add_entry(
    db: sqlite3.Connection, kind: str, title: str, content: str, *, day: date, now: datetime, source: str
) -> tuple[int, bool]:
    """Store an entry whose secrets are masked. Returns its id, and False if that day already had the same one."""
    table, stamp = TABLES[kind], now.isoformat(timespec="seconds")
    with transaction(db):
        same = (day.isoformat(), title, content)
        if row := db.execute(f"SELECT id FROM {table} WHERE date = ? AND title = ? AND content = ?", same).fetchone():
            return row[0], False
        cursor = db.execute(
            f"INSERT INTO {table} (date, title, content, source, created_at, updated_at, last_verified)"
            " VALUES (?, ?, ?, ?, ?, ?, ?)",
            (*same, source, stamp, stamp, day.isoformat()),
        )
        return cursor.lastrowid or 0, True


def entries(db: sqlite3.Connection, kind: str) -> list[Entry]:
    query = f"SELECT {', '.join(Entry._fields[1:])} FROM {TABLES[kind]} ORDER BY id"
    return [Entry(kind, *row) for row in db.execute(query)]
