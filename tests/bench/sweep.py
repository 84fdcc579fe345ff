"""CPU time of the sweep and of the search for merge questions, against starting Python. Run from the project's root."""

import random
import resource
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

sys.path[:0] = ["tests", "scripts", "examples/scenes"]

from support.dreaming import dreaming, store
from support.holographic import MAIN, forget, plugin_store
from support.home import Home

FACTS = 10_000


def cpu(action, times=1):
    def used():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    for _ in range(times):
        action()
    return (used() - before) / times


def measure(home, size):
    chance = random.Random(1)
    words = ["".join(chance.choices("bcdfgklmnprstvaeiou", k=7)) for _ in range(3000)]
    store(home, *(f"Alice {' '.join(chance.sample(words, 7))}" for _ in range(size)))
    plugin_store(home)
    with closing(sqlite3.connect(home / MAIN)) as db:
        lines = [f"- {text} [#{number}]" for number, text in db.execute("SELECT fact_id, content FROM facts")]
    home.write("memories/DREAMS.md", "\n".join(lines[:2700]))  # 90 nights of 30 lines.
    home.run("dream.py", "--dry-run")
    home.run("forget-sweep.py", "--dry-run")
    yield "first sweep", cpu(lambda: home.run("forget-sweep.py"))
    yield "idle sweep", cpu(lambda: home.run("forget-sweep.py"), 5)
    forget(home, 1)
    yield "sweep of one fact", cpu(lambda: home.run("forget-sweep.py"))
    yield "dream with merge search", cpu(lambda: home.run("dream.py", "--dry-run"))
    dreaming(home, duplicates={"enabled": False})
    yield "dream without", cpu(lambda: home.run("dream.py", "--dry-run"))


if __name__ == "__main__":
    bare = cpu(lambda: subprocess.run([sys.executable, "-c", "pass"], check=True), 10)
    for size in (100, FACTS):
        with tempfile.TemporaryDirectory() as folder:
            for name, seconds in measure(Home(Path(folder)), size):
                print(f"{size:>6} facts  {name:<24}{seconds:6.2f} s {seconds / bare:6.1f} x python -c pass")
