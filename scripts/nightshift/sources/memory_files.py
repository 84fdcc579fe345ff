"""Hermes' MEMORY.md and USER.md, read-only: their entries as Hermes splits and counts them, and their limits."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from nightshift.core.files import read_text
from nightshift.core.hermes_config import cached_config_value

DELIMITER = "\n§\n"  # A § anywhere else is part of an entry.
# By the memory tool's name for it: the file, the key of its limit in config.yaml, and the stock limit.
TARGETS = {
    "memory": ("memories/MEMORY.md", "memory.memory_char_limit", 2200),
    "user": ("memories/USER.md", "memory.user_char_limit", 1375),
}


class MemoryFile(NamedTuple):
    target: str  # "memory" or "user".
    name: str  # Relative to the home.
    entries: list[str]  # Not masked. Empty if there is no such file.
    limit: int  # In characters.

    @property
    def chars(self) -> int:
        return count_chars(self.entries)

    @property
    def percent(self) -> int:
        return round(100 * self.chars / self.limit)


def split_entries(text: str) -> list[str]:
    """Entries are stripped, and blank or repeated ones are dropped."""
    return list(dict.fromkeys(entry for part in text.split(DELIMITER) if (entry := part.strip())))


def count_chars(entries: Iterable[str]) -> int:
    return len(DELIMITER.join(entries))


def read_entries(path: Path) -> list[str]:
    return split_entries(read_text(path) or "")


def read_limit(home: Path, target: str, *, read_only: bool) -> int:
    _, key, stock = TARGETS[target]
    value = str(cached_config_value(home, key, read_only=read_only)).strip()
    return int(value) if value.isdecimal() and int(value) else stock


def read_memory_files(home: Path, *, read_only: bool, limits: Mapping[str, int] | None = None) -> list[MemoryFile]:
    """Return MEMORY.md and USER.md. `limits`, by name, replace Hermes' own; `read_only` leaves no config cache."""
    return [
        MemoryFile(
            target,
            name,
            read_entries(home / name),
            (limits or {}).get(name) or read_limit(home, target, read_only=read_only),
        )
        for target, (name, _, _) in TARGETS.items()
    ]
