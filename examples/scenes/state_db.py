"""Write conversations in the layout of Hermes' state.db. The demo's scenes and the tests both use this."""

import sqlite3
from contextlib import closing
from datetime import datetime

SCHEMA = """
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS sessions (
  id TEXT PRIMARY KEY, source TEXT NOT NULL, user_id TEXT, session_key TEXT, chat_id TEXT, chat_type TEXT,
  thread_id TEXT, display_name TEXT, model TEXT, parent_session_id TEXT, started_at REAL NOT NULL, ended_at REAL,
  end_reason TEXT, title TEXT, message_count INTEGER DEFAULT 0, tool_call_count INTEGER DEFAULT 0,
  api_call_count INTEGER DEFAULT 0, input_tokens INTEGER DEFAULT 0, output_tokens INTEGER DEFAULT 0,
  cache_read_tokens INTEGER DEFAULT 0, cache_write_tokens INTEGER DEFAULT 0, reasoning_tokens INTEGER DEFAULT 0,
  estimated_cost_usd REAL, actual_cost_usd REAL, cost_status TEXT, archived INTEGER NOT NULL DEFAULT 0);
CREATE TABLE IF NOT EXISTS messages (
  id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL, role TEXT NOT NULL, content TEXT,
  tool_call_id TEXT, tool_calls TEXT, tool_name TEXT, timestamp REAL NOT NULL, token_count INTEGER,
  finish_reason TEXT, observed INTEGER DEFAULT 0, active INTEGER NOT NULL DEFAULT 1,
  compacted INTEGER NOT NULL DEFAULT 0, api_content TEXT);
CREATE INDEX IF NOT EXISTS by_session ON messages (session_id, timestamp);
CREATE INDEX IF NOT EXISTS by_session_active ON messages (session_id, active, timestamp);
CREATE VIRTUAL TABLE IF NOT EXISTS messages_fts USING fts5(content);
CREATE VIRTUAL TABLE IF NOT EXISTS messages_fts_trigram USING fts5(content, tokenize='trigram');
CREATE TRIGGER IF NOT EXISTS index_message AFTER INSERT ON messages BEGIN
  INSERT INTO messages_fts (rowid, content) VALUES (new.id, new.content);
  INSERT INTO messages_fts_trigram (rowid, content) VALUES (new.id, new.content);
END;
"""
OWNERS_CHAT = {"source": "telegram", "user_id": "4242", "chat_id": "4242", "chat_type": "dm"}


def _insert(db, table, row):
    marks = ", ".join("?" * len(row))
    return db.execute(f"INSERT OR IGNORE INTO {table} ({', '.join(row)}) VALUES ({marks})", [*row.values()]).lastrowid


def add_chat(home, session, start, *turns, **session_columns):
    """Add turns a minute apart from the ISO time `start`, the user's first, and return their ids.

    A turn is a text, or a dict of message columns.
    """
    at = datetime.fromisoformat(start.replace("Z", "+00:00")).timestamp()
    with closing(sqlite3.connect(home / "state.db")) as db, db:
        db.executescript(SCHEMA)
        _insert(db, "sessions", {"id": session, "started_at": at, **OWNERS_CHAT, **session_columns})
        ids = []
        for number, turn in enumerate(turns):
            row = {"session_id": session, "role": ("user", "assistant")[number % 2], "timestamp": at + 60 * number}
            ids.append(_insert(db, "messages", {**row, **(turn if isinstance(turn, dict) else {"content": turn})}))
        return ids
