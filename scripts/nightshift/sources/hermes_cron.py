"""Hermes' own scheduler as its files show it: the jobs, and whether its ticker is alive."""

from __future__ import annotations

from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

from nightshift.core.clock import MINUTE, parse_time
from nightshift.core.errors import Failure
from nightshift.core.files import read_json, read_text

ENTRY_FOLDER = "nightshift-jobs"  # Under scripts/: the entry files of the Hermes jobs that run ours.
TICKER_SILENCE_SECONDS = 10 * MINUTE  # It ticks every minute.


class HermesJob(NamedTuple):
    id: str
    name: str
    script: str
    schedule: str
    no_agent: bool
    active: bool  # Neither paused nor finished.
    next_run_at: str
    last_run_at: str
    error: str  # Of the last run, or of its delivery.

    @property
    def runs(self) -> str:
        """The name of the Nightshift job that this one starts, if any."""
        folder, _, file = self.script.rpartition("/")
        return file.removesuffix(".py") if folder.rpartition("/")[2] == ENTRY_FOLDER else ""

    def due_at(self, zone: tzinfo) -> float | None:
        return _epoch(self.next_run_at, zone)

    def ran_at(self, zone: tzinfo) -> float | None:
        return _epoch(self.last_run_at, zone)


def _epoch(text: str, zone: tzinfo) -> float | None:
    try:
        return parse_time(text, zone).timestamp()
    except Failure:
        return None


def _jobs_path(home: Path) -> Path:
    return home / "cron" / "jobs.json"


def read_job_records(home: Path) -> Any:
    """What the file has in the place of its list of jobs, unchecked."""
    stored = read_json(_jobs_path(home), max_bytes=32 * 2**20) or []
    return stored.get("jobs", []) if isinstance(stored, dict) else stored


def read_hermes_jobs(home: Path) -> list[HermesJob]:
    records = read_job_records(home)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise Failure(f"{_jobs_path(home)} does not hold a list of jobs; see what `hermes cron list` says")
    return [_job(record) for record in records]


def _job(record: dict[str, Any]) -> HermesJob:
    def text(key: str) -> str:
        return str(record.get(key) or "")

    schedule = record.get("schedule")
    failed = text("last_status") in ("error", "blocked_config", "delivery_failed")
    return HermesJob(
        id=text("id"),
        name=text("name") or text("id"),
        script=text("script"),
        schedule=str(schedule.get("expr") or "") if isinstance(schedule, dict) else text("schedule"),
        no_agent=bool(record.get("no_agent")),
        active=bool(record.get("enabled", True)) and text("state") not in ("paused", "completed"),
        next_run_at=text("next_run_at"),
        last_run_at=text("last_run_at"),
        error=text("last_delivery_error") or ((text("last_error") or text("last_status")) if failed else ""),
    )


def our_hermes_jobs(home: Path) -> list[HermesJob]:
    """Those that start a job of ours. The watchdog reports a file that cannot be read; it must stop nothing else."""
    try:
        return [job for job in read_hermes_jobs(home) if job.runs]
    except (Failure, OSError):
        return []


def paused_jobs(home: Path) -> set[str]:
    """The Nightshift jobs that the user paused in Hermes."""
    return {job.runs for job in our_hermes_jobs(home) if not job.active}


def last_tick(home: Path) -> float | None:
    """When the ticker last finished a tick. A live gateway process proves nothing: the thread can die alone."""
    for name in ("ticker_last_success", "ticker_heartbeat"):
        try:
            return float(read_text(home / "cron" / name) or "")
        except ValueError:
            continue
    return None
