"""The `drafts` table of memory.db: what the agent proposed, until a person settles it."""

from __future__ import annotations

import sqlite3
from typing import NamedTuple

KINDS = ("lesson", "decision", "skill")
PENDING, ACCEPTED, REJECTED = STATUSES = ("pending", "accepted", "rejected")


class Draft(NamedTuple):
    id: int
    kind: str
    title: str
    content: str
    created_at: str
    status: str = PENDING


def read_drafts(db: sqlite3.Connection) -> list[Draft]:
    return [Draft(*row) for row in db.execute(f"SELECT {', '.join(Draft._fields)} FROM drafts ORDER BY id")]


def add_draft(db: sqlite3.Connection, draft: Draft) -> Draft | None:
    """Store a draft whose secrets are masked, under a new id. None if the very same one is there."""
    if db.execute("SELECT 1 FROM drafts WHERE kind = ? AND title = ? AND content = ?", draft[1:4]).fetchone():
        return None
    cursor = db.execute(f"INSERT INTO drafts ({', '.join(Draft._fields[1:])}) VALUES (?, ?, ?, ?, ?)", draft[1:])
    return draft._replace(id=cursor.lastrowid or 0)


def settle(db: sqlite3.Connection, draft: Draft, status: str) -> None:
    db.execute("UPDATE drafts SET status = ? WHERE id = ?", (status, draft.id))
