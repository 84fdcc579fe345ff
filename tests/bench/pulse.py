"""What an idle pulse tick costs, in processor time, against `python -c pass`. Exits 1 above 5 times.

Run it with the Python of a clean virtual environment: packages that hook into start-up flatter the ratio.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

SCRIPTS = Path(__file__).resolve().parents[2] / "scripts"
ROUNDS, TARGET = 40, 5


def seconds(arguments, env):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *map(str, arguments)], env=env, check=True, stdout=subprocess.DEVNULL)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main():
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.defpath, "HOME": folder, "PYTHONPYCACHEPREFIX": f"{folder}/bytecode"}
        cases = {"python -c pass": ["-c", "pass"]}
        for name, armed, limits in (
            ("nothing armed", 0, "{}"),
            ("10 armed", 10, "{}"),
            ("50 armed, with settings", 50, '{"max_active": 50}'),
        ):
            home = Path(folder, name)
            home.mkdir()
            (home / "nightshift.json").write_text(f'{{"timezone": "Europe/Berlin", "pulse": {limits}}}')
            for number in range(armed):
                seconds([SCRIPTS / "pulse.py", "--hermes-home", home, "add", f"in 3d errand {number}"], env)
            cases[name] = [SCRIPTS / "pulse_tick.py", "--hermes-home", home]
        rounds = [{name: seconds(arguments, env) for name, arguments in cases.items()} for _ in range(ROUNDS + 1)][1:]
    costs = {name: median(each[name] for each in rounds) for name in cases}
    for name, cost in costs.items():
        print(f"{name:26} {cost * 1000:5.1f} ms  {cost / costs['python -c pass']:.1f}x")
    return int(max(costs.values()) > TARGET * costs["python -c pass"])


if __name__ == "__main__":
    raise SystemExit(main())
