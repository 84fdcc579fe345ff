"""Start the journal's scan and return at once. The hourly job covers conversations that never end."""

import os
import subprocess
import sys
import threading
from pathlib import Path

HOME = Path(os.path.abspath(__file__)).parents[2]
LOG = HOME / "nightshift" / "logs" / "hooks.log"


def _scan():
    LOG.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    command = [sys.executable, str(HOME / "scripts" / "session-daily-scan.py"), "--hermes-home", str(HOME)]
    with open(os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=log)


def handle(event_type, context):
    threading.Thread(target=_scan, daemon=True).start()  # Every chat waits for a hook.
