"""A stand-in for the holographic plugin's store, with the tables that its documentation describes."""

import sqlite3
from contextlib import closing

from support.dreaming import HOLOGRAPHIC, store

MAIN = "memory_store.db"
HISTORY = """
CREATE TABLE IF NOT EXISTS fact_versions (
  version_id INTEGER PRIMARY KEY AUTOINCREMENT, fact_id INTEGER, content TEXT, status TEXT, src_origin TEXT);
CREATE TABLE IF NOT EXISTS forgotten (fact_id INTEGER PRIMARY KEY, forgotten_at TEXT, digests TEXT);
CREATE TABLE IF NOT EXISTS fact_merges (from_fact_id INTEGER, into_fact_id INTEGER);
INSERT INTO fact_versions (fact_id, content, status)
  SELECT fact_id, content, 'current' FROM facts WHERE fact_id NOT IN (SELECT fact_id FROM fact_versions) ORDER BY 1;
"""
OUTCOMES = """
CREATE TABLE memory_attempts (attempt_id, created_at, kind, session_key, stages, emitted, trace_status);
CREATE TABLE memory_outcomes (event_id, attempt_id, created_at, origin_signal_id, supersedes, payload);
"""


def script(home, statements, name=MAIN):
    (home / name).parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(home / name)) as db:
        db.executescript(statements)


def plugin_store(home, *facts, **columns):
    store(home, *facts, **columns)
    script(home, HISTORY)


def chat_store(home, key, *facts, folder="holographic-chats", at="2026-02-05 12:00:00"):
    name = f"{folder}/{key}.db"
    script(home, HOLOGRAPHIC, name)
    for fact in facts:
        home.sql(name, "INSERT INTO facts (content, created_at, updated_at) VALUES (?, ?, ?)", fact, at, at)
    script(home, HISTORY, name)
    return name


def close(home, fact_id, status, name=MAIN):
    home.sql(name, "DELETE FROM facts WHERE fact_id = ?", fact_id)
    home.sql(name, "UPDATE fact_versions SET status = ? WHERE fact_id = ? AND status = 'current'", status, fact_id)


def forget(home, fact_id, name=MAIN):
    for table in ("facts", "fact_versions"):
        home.sql(name, f"DELETE FROM {table} WHERE fact_id = ?", fact_id)
    home.sql(name, "INSERT INTO forgotten VALUES (?, '2026-02-06 12:00:00', '[]')", fact_id)


def change(home, fact_id, text):
    home.sql(MAIN, "UPDATE facts SET content = ? WHERE fact_id = ?", text, fact_id)
    home.sql(MAIN, "UPDATE fact_versions SET status = 'changed' WHERE fact_id = ?", fact_id)
    home.sql(MAIN, "INSERT INTO fact_versions (fact_id, content, status) VALUES (?, ?, 'current')", fact_id, text)


def holding(home, word):
    """The files of the home that hold the word, apart from Hermes' own databases."""
    files = (path for path in home.path.rglob("*") if path.is_file() and word.encode() in path.read_bytes())
    names = (str(path.relative_to(home.path)) for path in files)
    return sorted(name for name in names if not name.startswith(("state.db", MAIN, "holographic-")))
