"""DREAMS.md: one section for each night. The oldest sections move to DREAMS.md.archive.md."""

from __future__ import annotations

import re
from datetime import date
from pathlib import Path

from nightshift.core.files import read_text, write_atomic

MAX_BYTES = 256 * 2**20


def archive_path(diary: Path) -> Path:
    return diary.with_name(f"{diary.name}.archive.md")


def add_section(diary: Path, heading: str, day: date, lines: list[str], keep: int) -> None:
    """A day that has its section gets no second one. `keep` 0 keeps all."""
    text = read_text(diary, MAX_BYTES) or ""
    title = f"{heading} {day.isoformat()}"
    if re.search(rf"(?m)^{re.escape(title)}(?!\d)", text):
        return
    text = (text.rstrip("\n") + "\n\n" if text.strip() else "") + "\n".join([title, *lines]) + "\n"
    preface, *sections = re.split(rf"(?m)^(?={re.escape(heading)} \d{{4}}-\d\d-\d\d)", text)
    if keep and len(sections) > keep:
        archived = read_text(archive_path(diary), MAX_BYTES) or ""
        # After a crash between the two writes, the archive already has them.
        moved = "".join(section for section in sections[:-keep] if section not in archived)
        write_atomic(archive_path(diary), archived + moved)
        text = preface + "".join(sections[-keep:])
    write_atomic(diary, text)
