"""A search for leftovers that shares no code with forget.py."""

import json

# What other programs own, in a test's home. Whatever else is there counts as ours.
THEIRS = ("state.db", "memory_store.db", "memories/MEMORY.md", "memories/USER.md", "inbox/", "openclaw/", "sessions/")


def files_with(home, word):
    """The files of ours that have `word` in their bytes or in their path, in any letter case or as a JSON escape."""
    forms = {word.lower(), word.upper(), word.title(), word}
    needles = {spelling.encode() for form in forms for spelling in (form, json.dumps(form)[1:-1])}
    found = []
    for path in sorted(home.path.rglob("*")):
        name = str(path.relative_to(home.path))
        content = name.encode() + (path.read_bytes() if path.is_file() else b"")
        if not name.startswith((*THEIRS, "scripts/")) and any(needle in content for needle in needles):
            found.append(name)
    return found
