"""Entries that nobody has verified go stale. Whichever of distill.py and memory_gc.py runs first says so, once."""

from __future__ import annotations

import sqlite3
from datetime import date, timedelta

from nightshift.core.text import count, shorten
from nightshift.memory.settings import MemorySettings
from nightshift.store.memory import Entry, going_stale

MAX_NAMED = 15


def newly_stale(db: sqlite3.Connection, settings: MemorySettings, today: date) -> list[Entry]:
    return going_stale(db, today - timedelta(settings.stale_days))


def stale_notice(stale: list[Entry], settings: MemorySettings) -> str:
    if not stale:
        return ""
    return (
        f"Not verified for {settings.stale_days} days, and archived in {settings.grace_days} more:\n"
        f"{entry_bullets(stale)}\n"
        f"To keep one that still holds: memlog.py --type {stale[0].kind} --verify {stale[0].id}"
    )


def entry_bullets(entries: list[Entry]) -> str:
    lines = [f"- {entry.kind} {entry.id}: {shorten(entry.title, 100)}" for entry in entries[:MAX_NAMED]]
    rest = len(entries) - MAX_NAMED
    return "\n".join(lines + ([f"- and {count(rest, 'more entry', 'more entries')}"] if rest > 0 else []))
