"""Hermes' state.db as transcripts: every session with its tool calls, in the shape of `hermes sessions export`.

For what people said, without machines or tools, there is `sources.history`.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nightshift.core.clock import to_epoch
from nightshift.core.errors import Failure
from nightshift.sources import history
from nightshift.sources.sqlite import column_names
from nightshift.sources.transcripts.hermes import HermesExport, parsed_json
from nightshift.sources.transcripts.model import Row, Transcript, as_text
from nightshift.sources.wrappers import MULTIMODAL, content_text, is_summary

_CRON_SESSION = r"cron_(.+)_\d{8}_\d{6}"
_OUR_WAKE = r"\[Nightshift job ([\w-]+),"
CRON, NIGHTSHIFT = "cron", "nightshift"


class HermesStore:
    def __init__(self, db: sqlite3.Connection, path: Path) -> None:
        self.db, self.path = db, path
        self._present = column_names(db, "messages")
        if not {"id", "session_id", "role", "content", "timestamp"} <= self._present:
            raise Failure(f"cannot read {path}: its table messages is missing or has changed; upgrade Nightshift")
        self._kept = "(active OR compacted)" if {"active", "compacted"} <= self._present else "1"
        if not db.in_transaction:
            db.execute("BEGIN")  # One snapshot, although rows are read twice.
        present = column_names(db, "sessions")
        fields = ", ".join(
            name if name in present else "NULL" for name in ("parent_session_id", "end_reason", "source")
        )
        links = db.execute(f"SELECT id, {fields} FROM sessions").fetchall()
        self._parents = {name: parent for name, parent, _, _ in links if parent}
        self._ends = {name: end for name, _, end, _ in links}
        self._sources = {name: as_text(source) for name, _, _, source in links}

    def _select(self, query: str, *values: object) -> Iterator[Row]:
        cursor = self.db.execute(query, values)
        names = [column[0] for column in cursor.description]
        return ({name: _plain(value) for name, value in zip(names, row)} for row in cursor)

    def sessions(self, since: float = 0) -> list[tuple[str, float]]:
        """Those with a message since then, and the time of their last, newest first."""
        query = "SELECT session_id, max(timestamp) FROM messages GROUP BY 1 HAVING max(timestamp) >= ? ORDER BY 2 DESC"
        return [(str(name), to_epoch(at) or 0) for name, at in self.db.execute(query, (since,))]

    def _ancestors(self, session: str, ends: tuple[str, ...] | None) -> list[str]:
        chain = [session]
        while (parent := self._parents.get(chain[-1])) and parent not in chain:
            if ends is not None and self._ends.get(parent) not in ends:
                break
            chain.append(parent)
        return chain

    def lineage(self, session: str) -> list[str]:
        """The session and those that it continues, newest first."""
        return self._ancestors(session, history.COPYING_ENDS)

    def tip(self, session: str) -> str:
        """The session in which this one goes on after its compactions."""
        seen = {session}
        while self._ends.get(session) == "compression":
            children = (name for name, parent in self._parents.items() if parent == session and name not in seen)
            heirs = [name for name in children if self._sources[name] != "subagent"]
            if not heirs:
                break
            session = heirs[-1]
            seen.add(session)
        return session

    def origin(self, session: str) -> tuple[str, str]:
        """The source, and the id of the Hermes job or the name of ours that is paying for the session, if any."""
        root, source = self._ancestors(session, None)[-1], self._sources.get(session) or "unknown"
        if found := re.fullmatch(_CRON_SESSION, root):
            return source, found[1]
        if self._sources.get(root) == "tool":
            query = "SELECT content FROM messages WHERE session_id = ? AND role = 'user' ORDER BY id LIMIT 1"
            first = self.db.execute(query, (root,)).fetchone()
            if found := re.match(_OUR_WAKE, content_text(first and first[0])):
                return NIGHTSHIFT, found[1]
        return source, "unnamed" if source == CRON else ""

    def reply_times(self, session: str) -> list[float]:
        """When the model answered in this session: each time is one paid request."""
        lineage = self.lineage(session)
        copies = self._copies(lineage)
        query = "SELECT id, timestamp FROM messages WHERE session_id = ? AND role = 'assistant'"
        return [
            at for number, time in self.db.execute(query, (session,)) if number not in copies and (at := to_epoch(time))
        ]

    def _messages(self, lineage: list[str], fields: str = "*", condition: str = "1") -> Iterator[Row]:
        within = f"session_id IN ({','.join('?' * len(lineage))}) AND {self._kept} AND {condition}"
        return self._select(f"SELECT {fields} FROM messages WHERE {within} ORDER BY id", *lineage)

    def _copies(self, lineage: list[str]) -> set[int]:
        if len(lineage) == 1 and (self._kept == "1" or not any(self._messages(lineage, "id", "active = 0"))):
            return set()
        rows = []
        for row in self._messages(lineage):
            text = content_text(row["content"])
            words = hash((text, row.get("tool_call_id"), row.get("tool_calls")))
            at, is_live = to_epoch(row["timestamp"]) or 0, bool(row.get("active", 1))
            rows.append(history.Row(row["id"], row["session_id"], row["role"], at, words, is_summary(text), is_live))
        return history.find_copies(rows)

    def transcript(self, session: str) -> Transcript:
        """The whole conversation up to the end of `session`, with what its compactions copied left out."""
        lineage = self.lineage(session)

        def rows() -> Iterator[tuple[int, Row]]:
            copies = self._copies(lineage)
            return ((row["id"], _exported(row)) for row in self._messages(lineage) if row["id"] not in copies)

        def fetch(number: int) -> Row:
            return _exported(next(self._select("SELECT * FROM messages WHERE id = ?", number)))

        envelope = next(self._select("SELECT * FROM sessions WHERE id = ?", session), {"id": session})
        calls = "total(length(tool_calls))" if "tool_calls" in self._present else "0"
        size = next(self._messages(lineage, f"total(length(content)) + {calls} + 400 * count(*) AS size"))["size"]
        return Transcript(HermesExport(), session, self.path, int(size), envelope, rows, fetch, [])


def _plain(value: Any) -> Any:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else value


def _exported(row: Row) -> Row:
    content = as_text(row["content"])
    if content.startswith(MULTIMODAL):
        row["content"] = parsed_json(content[len(MULTIMODAL) :])
    row["tool_calls"] = parsed_json(row.get("tool_calls"))
    return row
