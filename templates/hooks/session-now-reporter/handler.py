"""Start `now.py --push` and return at once. That script decides whether this chat gets the table, and only once."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

HOME = Path(os.path.abspath(__file__)).parents[2]
LOG = HOME / "nightshift" / "logs" / "hooks.log"
_settled = set()  # Sessions that need no further process.


def _push(context):
    LOG.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    command = [sys.executable, str(HOME / "scripts" / "now.py"), "--push", "--hermes-home", str(HOME)]
    with open(os.open(LOG, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
        turn = json.dumps(context, default=str).encode()
        if subprocess.run(command, input=turn, stdout=subprocess.DEVNULL, stderr=log).returncode == 0:
            _settled.add(context.get("session_id"))


def handle(event_type, context):
    message = (context.get("message") or "").strip()
    is_a_person = message and not message.startswith("[Nightshift ")  # Not a replay after a restart, nor a wake.
    if is_a_person and context.get("session_id") not in _settled:
        threading.Thread(target=_push, args=(dict(context),), daemon=True).start()  # Every chat waits for a hook.
