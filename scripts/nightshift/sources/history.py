"""The one reader of conversations in Hermes' state.db: what people said, once each, without machine text.

A line that holds a forgotten phrase is left out here, so no tool can store or show it again.
"""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from nightshift.core.context import Context
from nightshift.core.forgotten import load_forgotten
from nightshift.sources.sqlite import column_names, open_read_only
from nightshift.sources.wrappers import Said, content_text, is_summary, unwrap, without_summary

BOTH_SIDES = ("user", "assistant")  # The roles that speak in a conversation.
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
MAX_LIVE_ROWS = 10_000  # A compaction copies only what the model still had before it, which is fewer rows than this.
MAX_ROWS_AT_ONCE = 200  # More in one minute is an import, whose times do not narrow a search.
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
        if _starts_compaction(row, before):
            compacting = True
        if row.at in earlier and not _is_bare_summary(row):
            copies.add(row.id)
            continue
        if earlier:
            repeats.append(row)
        if compacting:
            compactions.append(row.at)
            compacting = False
        earlier.add(row.at)
    return copies | {row.id for row in repeats if any(abs(row.at - at) <= COPY_WINDOW_SECONDS for at in compactions)}


def _starts_compaction(row: Row, before: Row | None) -> bool:
    return row.is_summary or bool(before and (row.session != before.session or row.is_live > before.is_live))


def _is_bare_summary(row: Row) -> bool:
    return row.is_summary and row.words == NO_WORDS


class _Copies:
    """The copies in one compacted conversation: all of them, or by the same rule one row, from the rows around it."""

    def __init__(self, db: sqlite3.Connection, within: Conversation, sessions: list[str], live: str, kept: str) -> None:
        self._db, self._within, self._sessions = db, within, sessions
        self._fields = f"id, session_id, role, {_TIME} AS at, content, {live} AS live"
        self._mine = f"session_id IN ({_marks(sessions)}) AND role IN ('user', 'assistant') AND {kept}"
        self._all: set[int] | None = None
        self._minutes: dict[float, list[Row]] = {}
        self._first_id: int | None = None

    def all(self) -> set[int]:
        if self._all is None:
            self._all = find_copies(sorted(self._rows(f"SELECT {self._fields} FROM messages WHERE {self._mine}")))
        return self._all

    def has(self, number: int, at: float, text: str) -> bool:
        near = self._near(at) if self._all is None else []
        row = next((row for row in near if row.id == number), None)
        if row is None or len(near) > MAX_ROWS_AT_ONCE:
            return number in self.all()
        return self._kept_its_time(row) or (any(map(self._dates_compaction, near)) and self._repeats(row, text))

    def _near(self, at: float) -> list[Row]:
        if at not in self._minutes:
            query = f"SELECT {self._fields} FROM messages WHERE {self._mine} AND timestamp BETWEEN ? AND ? LIMIT ?"
            span = (at - COPY_WINDOW_SECONDS, at + COPY_WINDOW_SECONDS)
            self._minutes[at] = list(self._rows(query, *span, MAX_ROWS_AT_ONCE + 1))
        return self._minutes[at]

    def _kept_its_time(self, row: Row) -> bool:
        twins = (other for other in self._near(row.at) if other.id < row.id and other.at == row.at)
        return not _is_bare_summary(row) and any((twin.role, twin.words) == (row.role, row.words) for twin in twins)

    def _dates_compaction(self, row: Row) -> bool:
        """Whether it is the first row with a new time since a compaction began."""
        if self._kept_its_time(row):
            return False
        while True:
            before = next(self._rows(self._earlier(1), *self._span_before(row)), None)
            if _starts_compaction(row, before):
                return True
            if before is None or not self._kept_its_time(before):
                return False
            row = before

    def _repeats(self, row: Row, text: str) -> bool:
        """Only rows with the text's longest word are unwrapped, and multimodal ones, which spell it in codes."""
        query = f"SELECT * FROM ({self._earlier(MAX_LIVE_ROWS)}) WHERE instr(content, ?) OR content < char(1)"
        word = max(re.split(r"[\s\ufffd\ud800-\udfff]", text), key=len)  # What did not decode is stored otherwise.
        earlier = self._rows(query, *self._span_before(row), word)
        return any((other.role, other.words) == (row.role, row.words) for other in earlier)

    def _earlier(self, most: int) -> str:
        """With the plus, SQLite walks back by id instead of sorting the whole conversation."""
        where = f"+{self._mine} AND id >= ? AND id < ?"
        return f"SELECT {self._fields} FROM messages WHERE {where} ORDER BY id DESC LIMIT {most}"

    def _span_before(self, row: Row) -> tuple[int, int]:
        if self._first_id is None:
            query = f"SELECT min(+id) FROM messages WHERE session_id IN ({_marks(self._sessions)})"
            self._first_id = int(self._db.execute(query, self._sessions).fetchone()[0])
        return self._first_id, row.id

    def _rows(self, query: str, *values: object) -> Iterator[Row]:
        for number, session, role, at, content, live in self._db.execute(query, (*self._sessions, *values)):
            text = content_text(content)
            yield Row(
                number, session, role, at, hash(_said(role, text, self._within)[:2]), is_summary(text), bool(live)
            )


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
        self._copies: dict[str, _Copies | None] = {}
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
            if within and (said := _said(role, content_text(content), within)).text:
                copies = self._copies_in(within)
                if not (copies and (number in copies.all() if ids is None else copies.has(number, at, said.text))):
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

    def _copies_in(self, conversation: Conversation) -> _Copies | None:
        if conversation.id not in self._copies:
            sessions = self._sessions_of(conversation)
            query = f"SELECT 1 FROM messages WHERE session_id = ? AND {self._live} = 0 AND {self._compacted} LIMIT 1"
            has_copies = len(sessions) > 1 or self.db.execute(query, sessions).fetchone()
            copies = _Copies(self.db, conversation, sessions, self._live, self._kept) if has_copies else None
            self._copies[conversation.id] = copies
        return self._copies[conversation.id]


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
