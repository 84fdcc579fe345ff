"""Find which rows of state.db may hold a word, through the search indexes that Hermes keeps anyway.

This returns ids and never text, which is read through `History.messages`. The ids include rows that it will
leave out, such as tool output. Without a usable index, the table is scanned.
"""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from nightshift.core.words import is_unspaced, words

WORDS, TRIGRAMS = "messages_fts", "messages_fts_trigram"
MAX_ROWS = 15_000  # Of a commoner word only the newest rows are taken: it hardly moves a rank.
MAX_EMBEDDED_ROWS = 2000
_LAST_LETTER = "\U0010ffff"
_SPOKEN = "role IN ('user', 'assistant')"


class Rows(NamedTuple):
    ids: Sequence[int]
    total: int  # In the whole history, however many ids were taken.


class HistoryIndex:
    def __init__(self, db: sqlite3.Connection, since: float | None = None) -> None:
        self.db = db
        self._first = 0 if since is None else self.ids_between(since, float("inf")).start
        self._has_words, self._has_trigrams = self._open(WORDS, "row"), self._open(TRIGRAMS, "instance")
        unspaced = f"SELECT 1 FROM temp.{TRIGRAMS}_terms WHERE term >= ? AND term < ? LIMIT 1"
        self._mixes_scripts = self._has_trigrams and db.execute(unspaced, ("\u3040", "\ud7b0")).fetchone()

    def _open(self, table: str, detail: str) -> bool:
        """A temporary table lives in this connection, so state.db is not written."""
        try:
            self.db.execute(f"CREATE VIRTUAL TABLE temp.{table}_terms USING fts5vocab(main, {table}, {detail})")
            return self.db.execute(f"SELECT 1 FROM temp.{table}_terms LIMIT 1").fetchone() is not None
        except (
            sqlite3.OperationalError
        ):  # There is none, or this SQLite lacks its tokenizer. The scan meets a lock too.
            return False

    def _is_padded(self) -> bool:
        """Hermes adds two spaces to what it indexes, so that even a text's last character starts a trigram."""
        query = f"""SELECT indexed.content = messages.content || '  ' FROM messages CROSS JOIN {TRIGRAMS} AS indexed
            ON indexed.rowid = messages.id WHERE role = 'user' ORDER BY messages.id DESC LIMIT 5"""
        return any(padded for (padded,) in self.db.execute(query))

    def size(self) -> int:
        query = "SELECT (SELECT max(id) FROM messages) - (SELECT min(id) FROM messages) + 1"
        return int(self.db.execute(query).fetchone()[0] or 0)

    def ids_between(self, start: float, end: float) -> range:
        query = "SELECT min(id), max(id) FROM messages WHERE timestamp >= ? AND timestamp < ?"
        first, last = self.db.execute(query, (start, end)).fetchone()
        return range(2**62, 2**62) if first is None else range(first, last + 1)

    def with_word(self, starts: Sequence[str], is_form: Callable[[str], object]) -> Rows:
        """The rows with a word that begins with one of `starts` and passes `is_form`."""
        if not self._has_words:
            return self._scan([spelling for start in starts for spelling in {start, start.capitalize()}])
        query = f"SELECT term FROM temp.{WORDS}_terms WHERE term >= ? AND term < ?"
        found = {word for start in starts for (word,) in self.db.execute(query, (start, start + _LAST_LETTER))}
        return self._match(WORDS, sorted(filter(is_form, found)))

    def with_embedded_word(self, word: str) -> Sequence[int]:
        """The word index takes `用Python写` for one word, so there the word can only be found as a substring."""
        if not self._mixes_scripts:
            return ()
        if len(word) >= 3:
            query = f"SELECT rowid FROM {TRIGRAMS} WHERE {TRIGRAMS} MATCH ? AND rowid >= ? ORDER BY rowid DESC LIMIT ?"
            return [row for (row,) in self.db.execute(query, (_quoted(word), self._first, MAX_EMBEDDED_ROWS))]
        return self._newest(self._starting(word + "\u3000", word + _LAST_LETTER)).ids if len(word) == 2 else ()

    def with_characters(self, texts: Sequence[str]) -> dict[str, Rows]:
        """For each text, the rows that may hold it as it stands."""
        short = [text for text in texts if len(text) < 3]
        endings = self._endings(short) if short and self._has_trigrams and not self._is_padded() else []
        return {text: self._holding(text, {row for row, ending in endings if text in ending}) for text in texts}

    def _endings(self, texts: Sequence[str]) -> list[tuple[int, str]]:
        """The last two characters of rows, where they may be one of `texts`. No trigram starts there."""
        letters = "".join(sorted(set("".join(texts)) - set("^-]")))
        query = f"SELECT id, substr(content, -2) FROM messages WHERE {_SPOKEN} AND substr(content, -2) GLOB ?"
        return [(row, str(ending)) for row, ending in self.db.execute(query, (f"*[{letters}]*",))]

    def _holding(self, text: str, at_the_end: set[int]) -> Rows:
        parts = words(text)
        if self._has_words and parts and all(part.isascii() for part in parts):
            return self._match(WORDS, [text])  # A phrase, whatever stands between its words.
        if self._has_trigrams and len(text) >= 3:
            return self._match(TRIGRAMS, [text])
        if self._has_trigrams:
            return self._newest(self._starting(text, text + _LAST_LETTER) | at_the_end)
        return self._scan([text])

    def around(self, message_id: int, reach: int) -> tuple[list[int], list[int]]:
        """The ids of what was said before a row in its session, and after it, nearest first."""
        query = f"""SELECT other.id FROM messages AS this CROSS JOIN messages AS other
            ON other.session_id = this.session_id AND other.timestamp {{0}}= this.timestamp AND other.id {{0}} this.id
            WHERE this.id = ? AND other.{_SPOKEN} AND other.content != ''
            ORDER BY other.timestamp {{1}}, other.id {{1}} LIMIT ?"""
        before, after = (
            [row for (row,) in self.db.execute(query.format(*side), (message_id, reach))]
            for side in (("<", "DESC"), (">", "ASC"))
        )
        return before, after

    def _match(self, table: str, phrases: Iterable[str]) -> Rows:
        expression = " OR ".join(map(_quoted, phrases))
        if not expression:
            return Rows((), 0)
        where = f"FROM {table} WHERE {table} MATCH ?"
        query = f"SELECT rowid {where} AND rowid >= ? ORDER BY rowid DESC LIMIT {MAX_ROWS}"
        ids = [row for (row,) in self.db.execute(query, (expression, self._first))]
        if len(ids) < MAX_ROWS and not self._first:
            return Rows(ids, len(ids))
        return Rows(ids, self.db.execute(f"SELECT count(*) {where}", (expression,)).fetchone()[0])

    def _starting(self, low: str, high: str) -> set[int]:
        query = f"SELECT doc FROM temp.{TRIGRAMS}_terms WHERE term >= ? AND term < ?"
        return {row for (row,) in self.db.execute(query, (low, high))}

    def _scan(self, texts: Sequence[str]) -> Rows:
        # LIKE would stop at the NUL that starts a multimodal row. Only ASCII has a case that lower() knows.
        column = "content" if is_unspaced(texts[0]) else "lower(content)"
        holds = " OR ".join([f"instr({column}, ?)"] * len(texts))
        return self._newest(
            {row for (row,) in self.db.execute(f"SELECT id FROM messages WHERE {_SPOKEN} AND ({holds})", texts)}
        )

    def _newest(self, ids: set[int]) -> Rows:
        return Rows(sorted(row for row in ids if row >= self._first)[-MAX_ROWS:], len(ids))


def _quoted(phrase: str) -> str:
    """In quotes, no character means anything to FTS5."""
    return '"' + phrase.replace('"', '""') + '"'
