"""An invented door code that reaches the log and the journal, and is then forgotten."""

from state_db import add_chat

TRY = [
    ["memlog.py", "Annex door code zq7731", "Changed on Friday"],
    ["forget.py", "door code zq7731"],
    ["forget.py", "door code zq7731", "--yes"],
]


def stage(home, stack):
    said = "The annex has a new lock.\nIts door code: ZQ7731"
    add_chat(home, "annex", "2026-09-18T11:30+08:00", said, "Noted.", display_name="Mara")
    return {}
