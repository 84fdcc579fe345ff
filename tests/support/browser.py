"""Headless Chromium, on local files only."""

import os
import subprocess

from support.home import require_program

OFFLINE = "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"


def chromium(folder, page, *flags):
    """Open `page` with a new profile in `folder`, and return what Chromium prints."""
    argv = [require_program("chromium"), "--headless", "--disable-gpu", *OFFLINE.split(), *flags]
    argv += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile"]
    argv += ["--no-sandbox"] if os.geteuid() == 0 else []
    env = {"HOME": str(folder), "PATH": os.environ["PATH"]}
    return subprocess.run(
        [*argv, page.as_uri()], env=env, capture_output=True, text=True, timeout=180, check=True
    ).stdout
