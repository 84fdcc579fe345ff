"""The one reader of conversations in Hermes' state.db: what people said, once each, without machine text.

A line that holds a forgotten phrase is left out here, so no tool can store or show it again.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nightshift.core.context import Context
from nightshift.core.forgotten import load_forgotten
from nightshift.sources.sqlite import column_names, open_read_only
from nightshift.sources.wrappers import Said, content_text, is_summary, unwrap, without_summary

# An allow-list, because each Hermes release adds sources that are not people. `human_sources` extends it.
HUMAN_SOURCES = frozenset(
    """cli tui desktop acp local telegram discord slack whatsapp whatsapp_cloud signal matrix mattermost email sms
    dingtalk feishu wecom wecom_callback weixin qqbot yuanbao bluebubbles imessage photon line irc teams google_chat
    simplex ntfy""".split()  # noqa: SIM905
)
PRIVATE_CHAT_TYPES = ("", "dm", "private")
COPYING_ENDS = ("compression", "branched")  # A session that ended so has children that start with copies.
# Epoch seconds. One row in milliseconds, or with no usable time, must not stop every reader for good.
_TIME = "max(86400, min(CASE WHEN timestamp + 0 > 1e11 THEN timestamp / 1e3 ELSE coalesce(timestamp, 0) + 0 END, 1e10))"
NO_WORDS = hash(("", ""))
COPY_WINDOW_SECONDS = 30  # A compaction writes all its rows at once.
_SESSION_COLUMNS = [
    "source",
    "created_source",
    "user_id",
    "chat_id",
    "chat_type",
    "thread_id",
    "display_name",
    "title",
    "parent_session_id",
    "end_reason",
]


class Conversation(NamedTuple):
    """A session and those that continue it after a compaction."""

    id: str  # Of its first session.
    source: str
    user_id: str
    chat_id: str
    chat_type: str
    thread_id: str
    display_name: str
    title: str

    @property
    def shared(self) -> bool:
        return self.chat_type not in PRIVATE_CHAT_TYPES


class Message(NamedTuple):
    id: int
    conversation: Conversation
    role: str  # "user" or "assistant".
    at: float
    text: str  # Not yet masked or screened.
    speaker: str  # A person's name where Hermes stored one.
    quote: str


class Row(NamedTuple):
    id: int
    session: str
    role: str
    at: float
    words: int  # A hash: a long conversation need not fit in memory.
    is_summary: bool
    is_live: bool


def find_copies(rows: Sequence[Row]) -> set[int]:
    """Return the ids of a conversation's rows that a compaction wrote again.

    A copy repeats an earlier row, and has that row's time or the time of a compaction. The same words at
    any other time were really said again. A compaction's time is its summary's, or, where that was attached
    to an older message or is absent, the first new time that follows.
    """
    times: dict[tuple[str, int], set[float]] = {}
    copies: set[int] = set()
    repeats: list[Row] = []
    compactions: list[float] = []
    compacting = False
    for before, row in zip([None, *rows], rows):
        earlier = times.setdefault((row.role, row.words), set())
        if row.is_summary or (before and (row.session != before.session or row.is_live > before.is_live)):
            compacting = True
        if row.at in earlier and not (row.is_summary and row.words == NO_WORDS):
            copies.add(row.id)
            continue
        if earlier:
            repeats.append(row)
        if compacting:
            compactions.append(row.at)
            compacting = False
        earlier.add(row.at)
    return copies | {row.id for row in repeats if any(abs(row.at - at) <= COPY_WINDOW_SECONDS for at in compactions)}


class History:
    """Reads lazily: a session is looked up, and searched for copies, when its first row is met."""

    def __init__(self, db: sqlite3.Connection, extra_sources: Iterable[str] = (), home: Path | None = None) -> None:
        self.db = db
        self._home = home
        self._sources = HUMAN_SOURCES.union(source.lower() for source in extra_sources)
        present = column_names(db, "sessions")
        self._session_fields = ", ".join(name if name in present else "NULL" for name in _SESSION_COLUMNS)
        self._has_parents = {"parent_session_id", "end_reason"} <= present
        present = column_names(db, "messages")
        self._live = "active" if "active" in present else "1"
        self._compacted = "compacted" if "compacted" in present else "0"
        self._kept = f"({self._live} OR {self._compacted})"  # The rest are turns that the user undid.
        self._conversations: dict[str, Conversation | None] = {}
        self._copies: dict[str, set[int]] = {}
        self._children: dict[str, list[str]] | None = None

    def newest_id(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(id), 0) FROM messages").fetchone()[0])

    def time_of(self, message_id: int) -> float | None:
        row = self.db.execute("SELECT timestamp FROM messages WHERE id = ?", (message_id,)).fetchone()
        return row[0] if row else None

    def undone(self, after_id: int) -> list[tuple[int, str, float]]:
        """The id, session and time of each row after `after_id` that the user took back."""
        query = f"SELECT id, session_id, {_TIME} FROM messages WHERE id > ? AND NOT {self._kept}"
        return self.db.execute(query, (after_id,)).fetchall()

    def activity(self, after_id: int) -> list[tuple[Conversation | None, float]]:
        """The conversation and time of each row after `after_id`, without reading any text."""
        query = f"SELECT session_id, {_TIME} FROM messages WHERE id > ? AND role IN ('user', 'assistant')"
        return [(self.conversation(session), at) for session, at in self.db.execute(query, (after_id,))]

    def conversation(self, session_id: str) -> Conversation | None:
        """Return the conversation that a session belongs to, or None if no person took part."""
        if session_id not in self._conversations:
            self._conversations[session_id] = self._look_up(session_id)
        return self._conversations[session_id]

    def messages(
        self,
        *,
        roles: Sequence[str] = ("user",),
        after_id: int = 0,
        since: float | None = None,
        conversation: Conversation | None = None,
        ids: Iterable[int] | None = None,
        with_emptied: bool = False,
    ) -> Iterator[Message]:
        """Yield the messages that pass every given filter, in the order stored.

        `with_emptied` includes those of which every line was forgotten, with no text.
        """
        forgotten = load_forgotten(self._home) if self._home else None  # Now, for a pass that waited for its lock.
        query = f"SELECT id, session_id, role, {_TIME}, content FROM messages WHERE {self._kept}"
        query += f" AND role IN ({_marks(roles)})"
        values: list[Any] = [*roles]
        if after_id:
            query += f" AND id > {int(after_id)}"
        if since is not None:
            query += " AND timestamp >= ?"
            values.append(since)
        if conversation:
            sessions = self._sessions_of(conversation)
            query += f" AND session_id IN ({_marks(sessions)})"
            values += sessions
        if ids is not None:
            query += f" AND id IN ({','.join(str(int(number)) for number in ids)})"
        for number, session_id, role, at, content in self.db.execute(query + " ORDER BY id", values):
            within = self.conversation(session_id)
            if within and number not in self._copies_in(within):
                said = _said(role, content_text(content), within)
                if said.text:
                    speaker = said.speaker or (within.display_name if role == "user" and not within.shared else "")
                    text, quote = said.text, said.quote
                    if forgotten:
                        text, speaker, quote = (
                            part and forgotten.without_lines(part).strip() for part in (text, speaker, quote)
                        )
                    if text or with_emptied:
                        yield Message(number, within, role, at, text, speaker, quote)

    def _session(self, session_id: str) -> dict[str, str]:
        row = self.db.execute(f"SELECT {self._session_fields} FROM sessions WHERE id = ?", (session_id,)).fetchone()
        return {name: "" if value is None else str(value) for name, value in zip(_SESSION_COLUMNS, row or ())}

    def _look_up(self, session_id: str) -> Conversation | None:
        lineage = {session_id: self._session(session_id)}  # Newest first.
        session = lineage[session_id]
        while (parent_id := session.get("parent_session_id")) and parent_id not in lineage:
            session = self._session(parent_id)
            if session.get("end_reason") not in COPYING_ENDS:
                break
            lineage[parent_id] = session
        for session in lineage.values():
            source = session.get("source", "").lower()
            if ((source == "local" and session["created_source"]) or source) not in self._sources:
                return None

        def inherited(column: str) -> str:  # A continuation may not repeat which chat it is in.
            return next((session[column] for session in reversed(lineage.values()) if session[column]), "")

        return Conversation(list(lineage)[-1], *map(inherited, Conversation._fields[1:]))

    def _sessions_of(self, conversation: Conversation) -> list[str]:
        if self._children is None:
            self._children = {}
            query = "SELECT parent_session_id, id FROM sessions WHERE parent_session_id IS NOT NULL"
            for parent, child in self.db.execute(query) if self._has_parents else ():
                self._children.setdefault(parent, []).append(child)
        sessions = [conversation.id]
        for session in sessions:
            for child in self._children.get(session, ()):
                within = self.conversation(child)
                if within and within.id == conversation.id and child not in sessions:
                    sessions.append(child)
        return sessions

    def _copies_in(self, conversation: Conversation) -> set[int]:
        if conversation.id not in self._copies:
            sessions = self._sessions_of(conversation)
            query = f"SELECT 1 FROM messages WHERE session_id = ? AND {self._live} = 0 AND {self._compacted} LIMIT 1"
            has_copies = len(sessions) > 1 or self.db.execute(query, sessions).fetchone()
            self._copies[conversation.id] = find_copies(self._rows(conversation, sessions)) if has_copies else set()
        return self._copies[conversation.id]

    def _rows(self, conversation: Conversation, sessions: list[str]) -> list[Row]:
        query = (
            f"SELECT id, session_id, role, {_TIME}, content, {self._live} FROM messages"
            f" WHERE session_id IN ({_marks(sessions)}) AND role IN ('user', 'assistant') AND {self._kept}"
        )
        rows = []
        for number, session, role, at, content, live in self.db.execute(query, sessions):
            text = content_text(content)
            words = hash(_said(role, text, conversation)[:2])
            rows.append(Row(number, session, role, at, words, is_summary(text), bool(live)))
        return sorted(rows)


def _said(role: str, text: str, conversation: Conversation) -> Said:
    return unwrap(text, conversation.shared) if role == "user" else Said(without_summary(text))


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


@contextmanager
def open_history(context: Context) -> Iterator[History | None]:
    """Yield the home's history, or None if Hermes has not stored any yet."""
    extra_sources = context.settings.table.texts("human_sources")
    with open_read_only(context.home / "state.db") as db:
        is_blank = db is None or not db.execute("SELECT 1 FROM sqlite_master LIMIT 1").fetchone()
        yield None if db is None or is_blank else History(db, extra_sources, context.home)
