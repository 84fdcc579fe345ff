"""An invented memory.db: a spring's worth of notes, some of them old enough to go stale or be archived."""

from datetime import date, datetime, timedelta, timezone

from nightshift.store.drafts import Draft, add_draft
from nightshift.store.memory import add_entry, open_memory
from nightshift.store.now import write_now

TRY = [
    ["now.py", "add", "pending", "Send the teahouse its invoice"],
    ["recall.py", "Why were the cups cracking?", "--limit", "3"],
    ["recall.py", "烧窑", "--limit", "1"],
    ["reflect.py", "--dry-run"],
    ["distill.py", "--list"],
    ["skill_health.py"],
    ["memory_gc.py"],
]
ENTRIES = [
    ("daily_log", "2026-05-11", "Nine cups cracked", "The kiln was opened at 300 degrees"),
    ("decision", "2026-06-02", "Buy clay from Hillside", "They deliver on Mondays"),
    ("lesson", "2026-08-20", "Cups crack when the kiln is opened hot", "Wait until it is below 100 degrees"),
    ("person", "2026-09-01", "Mr Shen", "Runs the teahouse; prefers a call to a message"),
]


def stage(home, stack):
    now = datetime(2026, 9, 17, 23, 45, tzinfo=timezone(timedelta(hours=8)))
    with open_memory(home) as db:
        for kind, day, title, content in ENTRIES:
            add_entry(db, kind, title, content, day=date.fromisoformat(day), now=now, source="memlog")
        write_now(db, "today_focus", ["Mix 5 kg of celadon"], now)
        add_draft(
            db, Draft(0, "lesson", "Throw one spare for every eight cups", "Two orders ran short", now.isoformat())
        )
    return {}
