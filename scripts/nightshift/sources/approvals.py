"""Memory writes that wait for a person, when Hermes runs with `memory.write_approval`."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from nightshift.core.clock import to_epoch
from nightshift.core.errors import Failure
from nightshift.core.files import list_folder, read_json


class Staged(NamedTuple):
    at: float
    added: list[str]  # Texts that would be written.
    removed: list[str]  # Parts of the entries that would be replaced or removed.


def read_staged(folder: Path) -> list[Staged]:
    """A file that cannot be understood still counts as one waiting write."""
    staged = []
    for path in (path for path in list_folder(folder) if path.suffix == ".json"):
        try:
            record = read_json(path)
            operations = record["payload"].get("operations") or [record["payload"]]
            added, removed = (
                [str(each[key]) for each in operations if each.get(key)] for key in ("content", "old_text")
            )
            staged.append(Staged(to_epoch(record.get("created_at")) or path.stat().st_mtime, added, removed))
        except (Failure, KeyError, TypeError, AttributeError):
            if path.exists():  # Else it was approved just now.
                staged.append(Staged(path.stat().st_mtime, [], []))
    return staged
