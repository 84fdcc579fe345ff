"""nightshift/dream/copies/DAY/: the memory files as earlier nights found them, whole but for what was forgotten."""

from __future__ import annotations

from contextlib import suppress
from datetime import date
from pathlib import Path

from nightshift.core.files import decode, list_folder, write_atomic
from nightshift.core.forgotten import without_forgotten
from nightshift.core.home import state_dir
from nightshift.sources.memory_files import DELIMITER, split_entries

KEPT_COPIES = 14  # Of each file. A night on which it is unchanged makes none.


def copies_dir(home: Path) -> Path:
    return state_dir(home) / "dream" / "copies"


def copies_of(home: Path, name: str) -> list[Path]:
    """Oldest first."""
    return [folder / name for folder in list_folder(copies_dir(home)) if (folder / name).is_file()]


def keep_copy(home: Path, original: Path, name: str, day: date) -> None:
    """A copy is never overwritten: a second run on the day of a loss must not replace the good one."""
    content = original.read_bytes() if original.exists() else b""
    entries = split_entries(decode(content))
    if (allowed := without_forgotten(home, entries)) != entries:
        content = DELIMITER.join(allowed).encode()
    earlier = copies_of(home, name)
    if not content.strip() or (earlier and earlier[-1].read_bytes() == content):
        return
    same_day = [path.parent.name for path in earlier if path.parent.name.startswith(day.isoformat())]
    number = int(same_day[-1].partition(".")[2] or 1) + 1 if same_day else 0
    write_atomic(copies_dir(home) / (f"{day}.{number:03}" if number else str(day)) / name, content)
    for path in earlier[: 1 - KEPT_COPIES]:
        path.unlink()
        with suppress(OSError):  # The other file's copy may still be in it.
            path.parent.rmdir()
