"""The demo's invented home as a scratch home: every tool has real work to do in it."""

import json
import shutil
from contextlib import ExitStack, contextmanager

from nightshift.setup.demo import stage_home
from support.home import ROOT

EVENING = "2026-09-18T23:59+08:00"
JOBS = json.loads((ROOT / "templates/jobs.json").read_text())


@contextmanager
def staged(home):
    """Fill `home`, with the demo's servers running on loopback. `home.reset()` puts it back as it was."""
    shutil.rmtree(home.path)
    with ExitStack() as stack:
        home.commands = stage_home(ROOT, home.path, stack)
        home.now, home.cwd = EVENING, home.path
        pristine = shutil.copytree(home.path, home.user / "pristine")

        def reset():
            shutil.rmtree(home.path)
            shutil.copytree(pristine, home.path)

        home.reset = reset
        yield home
