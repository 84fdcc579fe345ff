#!/usr/bin/env python3
"""CPU time of recall.py over 200,000 invented messages and 10,000 notes, and as a ratio to reading every message once.

Exits 1 if a question takes over half a second.
"""

import os
import random
import sqlite3
import statistics
import sys
import tempfile
from contextlib import closing
from datetime import date, datetime, timezone
from itertools import accumulate
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / name) for name in ("scripts", "tests", "examples/scenes")]

from nightshift.store.database import transaction
from nightshift.store.memory import add_entry, open_memory
from support.home import Home

MESSAGES, NOTES, LIMIT_SECONDS, ROUNDS = 200_000, 10_000, 0.5, 3
START = 1_740_000_000
FLOOR = """import re, sqlite3, sys
for (text,) in sqlite3.connect(sys.argv[1]).execute("SELECT content FROM messages"): re.findall(r"\\w+", text)"""
rng = random.Random(1)
LATIN = ["".join(rng.choices("aeioubcdfgklmnprst", k=rng.randint(4, 9))) for _ in range(30_000)]
HAN = ["".join(chr(0x4E00 + int(rng.paretovariate(0.3)) % 3000) for _ in range(2)) for _ in range(30_000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, 30_001)))


def sentence(length, chinese=False):
    return ("" if chinese else " ").join(rng.choices(HAN if chinese else LATIN, cum_weights=ZIPF, k=length))


def make_home(folder):
    """One conversation in five is Chinese. Replies are longer than remarks."""
    home = Home(folder)
    home.chat("0", "2025-01-01T00:00Z")
    with closing(sqlite3.connect(home / "state.db")) as db, db:
        db.execute("DROP TRIGGER index_message")
        for number in range(MESSAGES):
            session, at = number // 100, START + 150 * number
            db.execute("INSERT OR IGNORE INTO sessions (id, source, started_at) VALUES (?, 'cli', ?)", (session, at))
            role, length = (("user", 12), ("assistant", 40))[number % 2]
            row = (session, role, sentence(length, session % 5 == 0), at)
            db.execute("INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, ?, ?, ?)", row)
        for table in ("messages_fts", "messages_fts_trigram"):  # Padded, as Hermes does it.
            db.execute(f"INSERT INTO {table} (rowid, content) SELECT id, content || '  ' FROM messages")
    with open_memory(home.path) as db, transaction(db):
        for number in range(NOTES):
            day, now = date.fromordinal(738_000 + number // 10), datetime.now(timezone.utc)
            add_entry(db, "daily_log", sentence(6), sentence(20), day=day, now=now, source="bench")
    return home


def compact(home, in_one):
    """Each hundred messages end in a compaction. With `in_one`, all of them are one conversation."""
    with closing(sqlite3.connect(home / "state.db")) as db, db:
        db.execute("UPDATE messages SET content = '[CONTEXT SUMMARY]: Earlier turns.' WHERE id % 100 = 81")
        if in_one:
            db.execute("UPDATE messages SET session_id = '0', active = 0, compacted = 1")
        else:
            db.execute("UPDATE messages SET active = 0, compacted = 1 WHERE id % 100 < 81")


def cpu_seconds(home, script, *arguments):
    before = os.times()
    home.run(script, *arguments)
    return sum(os.times()[2:4]) - sum(before[2:4])


def main():
    with tempfile.TemporaryDirectory() as folder:
        home = make_home(Path(folder))
        floor = cpu_seconds(home, home.write("floor.py", FLOOR), home / "state.db")
        kinds = {
            "six words": lambda: f"What about {sentence(6)}?",
            "six words and a month": lambda: f"{sentence(6)} in May 2025",
            "twenty words": lambda: sentence(20),
            "two Chinese characters": lambda: sentence(1, True),
            "twelve Chinese characters": lambda: sentence(6, True),
        }
        compacted = {
            "six words, all 2,000 conversations compacted": False,
            "six words, one compacted conversation": True,
        }
        slowest = 0
        for name, ask in {**kinds, **dict.fromkeys(compacted, kinds["six words"])}.items():
            if name in compacted:
                compact(home, in_one=compacted[name])
            times = [cpu_seconds(home, "recall.py", ask()) for _ in range(ROUNDS)]
            slowest, median = max(slowest, *times), statistics.median(times)
            print(f"{name}: median {median:.2f} s = {median / floor:.2f} of a full read, slowest {max(times):.2f} s")
    return int(slowest > LIMIT_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
