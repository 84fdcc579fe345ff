"""Invented facts and chats for the dream: one fact said on three days, one only wished for, one entry outdated."""

from datetime import datetime

from nightshift.store.memory import add_entry, open_memory
from state_db import add_chat

FACTS = ["Mara is allergic to walnuts.", "Mara teaches a class on Saturdays."]
SAID = {
    "11": "No cake for the open day, please. I'm allergic to walnuts. The large kiln fires to cone 6 as usual.",
    "13": "I wish I could teach a class on Saturdays. I am allergic to walnuts, so order the sesame ones.",
    "15": "My walnut allergy flared up again. Glaze recipes are kept in workspace/notes.",
    "16": "The clay supplier delivers on Thursdays now.",
}
TRY = [["dream.py", "--explain", "1"]]


def stage(home, stack):
    for day, text in SAID.items():
        add_chat(home, f"dream-{day}", f"2026-09-{day}T10:00+08:00", text, "Noted.", display_name="Mara")
    now = datetime.fromisoformat("2026-09-15T12:00+08:00")
    with open_memory(home) as db:
        for fact in FACTS:
            add_entry(db, "fact", fact, "", day=now.date(), now=now, source="memlog")
    return {}
