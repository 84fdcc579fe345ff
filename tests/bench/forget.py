"""What forgetting costs, in CPU time, on an invented home. Run: python tests/bench/forget.py [MESSAGES]"""

import random
import resource
import sys
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / name) for name in ("scripts", "tests", "examples/scenes")]

from nightshift.core import forgotten
from support.home import NOON, Home

TURNS = 50


def cpu_seconds(home, *command, repeats=1, before=lambda: None):
    times = []
    for _ in range(repeats):
        before()
        start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        home.run(*command)
        times.append(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - start)
    return min(times)


def measure(home, messages):
    chance = random.Random(1)
    lexicon = ["".join(chance.choices("abcdefghijklmnop", k=chance.randint(2, 9))) for _ in range(20_000)]
    for number in range(messages // TURNS):
        turns = [" ".join(chance.choices(lexicon, k=40)) for _ in range(TURNS)]
        turns[0] += "\nlocker code zq7731" * (number % 100 == 0)
        home.chat(
            f"s{number}",
            (datetime.fromisoformat(NOON[:-1] + "+00:00") - timedelta(hours=number + 1)).isoformat(),
            *turns,
        )
    cursor, recorded, base = home / "nightshift/journal.json", 0, None
    for wanted in (0, 1, 100):
        for _ in range(wanted - recorded):
            forgotten.add(home.path, " ".join(chance.choices(lexicon, k=4)), NOON)
        recorded = wanted
        rescan = cpu_seconds(home, "session-daily-scan.py", repeats=3, before=lambda: cursor.unlink(missing_ok=True))
        idle = cpu_seconds(home, "session-daily-scan.py", repeats=15)
        base = base or (rescan, idle)
        print(f"{wanted:3} forgotten: rescan {rescan:.2f} s ({rescan / base[0]:.2f}x), idle {idle / base[1]:.2f}x")
    seconds = cpu_seconds(home, "forget.py", "locker code zq7731", "--yes")
    print(f"forget.py --yes: {seconds:.2f} s ({seconds / base[0]:.2f}x a rescan)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        measure(Home(Path(folder)), int(sys.argv[1]) if sys.argv[1:] else 50_000)
