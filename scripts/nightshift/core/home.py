"""Find the Hermes home, and the places in it that are ours."""

from __future__ import annotations

import os
from pathlib import Path

from nightshift.core.errors import UsageError

SCRIPTS = Path(os.path.abspath(__file__)).parents[2]  # In a checkout or in a home.


def find_home(named: str | None = None) -> Path:
    """Return `named`, else HERMES_HOME, else the home that this copy is installed in, else ~/.hermes."""
    chosen = named or os.environ.get("HERMES_HOME", "").strip()
    if chosen:
        home = Path(os.path.abspath(os.path.expanduser(chosen)))
    elif SCRIPTS.name == "scripts" and not (SCRIPTS.parent / "install.py").exists():
        home = SCRIPTS.parent
    else:
        home = Path.home() / ".hermes"
    if home.is_file():
        raise UsageError(f"{home} is a file; name the folder that holds Hermes' config.yaml")
    return home


def state_dir(home: Path) -> Path:
    return home / "nightshift"


def lock_path(home: Path, name: str) -> Path:
    return state_dir(home) / "locks" / f"{name}.lock"


def job_lock(home: Path, job: str) -> Path:
    return lock_path(home, f"job-{job}")


def logs_dir(home: Path) -> Path:
    """The watchdog keeps every *.log in here small."""
    return state_dir(home) / "logs"


def digests_dir(home: Path) -> Path:
    """The whole text of each digest that was too long to send."""
    return state_dir(home) / "digests"


def status_dir(home: Path) -> Path:
    """Snapshots for the agent and the user to read."""
    return home / "workspace" / "status"


def is_profile(home: Path) -> bool:
    return home.parent.name == "profiles"


def tool_path(home: Path, name: str) -> Path:
    """Return the script beside this package, else (for a standalone export) the home's copy."""
    beside = SCRIPTS / name
    return beside if beside.exists() else home / "scripts" / name
