"""Did the agent answer a gate that Hermes' own cron ran? Only state.db can tell: a job's status is "ok" either way."""

from __future__ import annotations

from pathlib import Path

from nightshift.sources.hermes_cron import read_hermes_jobs
from nightshift.sources.sqlite import column_names, open_read_only
from nightshift.sources.wrappers import content_text

EXTRACT_MARK = "dream-extract"  # Both gates may print the same time, so one of them also prints this.


def find_answer(home: Path, mark: str, *, extraction: bool = False) -> str | None:
    """Return the final reply of a scheduled session whose prompt holds `mark`. [SILENT] is a reply."""
    with open_read_only(home / "state.db") as db:
        if db is None or not (columns := column_names(db, "messages")):
            return None
        prompts = db.execute(
            "SELECT session_id, id FROM messages WHERE role = 'user'"
            " AND session_id IN (SELECT id FROM sessions WHERE source IN ('cron', 'tool'))"
            " AND instr(content, ?1) AND (instr(content, ?2) > 0) = ?3"
            " ORDER BY id DESC",
            (mark, f'"job": "{EXTRACT_MARK}"', extraction),
        ).fetchall()
        calls = "tool_calls" if "tool_calls" in columns else "NULL"
        query = f"SELECT role, content, {calls} FROM messages WHERE session_id = ? AND id > ?"
        for prompt in prompts:
            last = db.execute(f"{query} AND role IN ('assistant', 'tool') ORDER BY id DESC", prompt).fetchone()
            if last and last[0] == "assistant" and last[2] in (None, "", "[]"):
                reply = content_text(last[1]).strip()
                if reply not in ("", "(empty)"):
                    return reply
    return None


def runs_without_agent(home: Path, script: str) -> bool:
    """Whether Hermes runs `script` only as a no_agent job, whose output goes to a person and is never answered."""
    jobs = [job for job in read_hermes_jobs(home) if job.active and job.script == script]
    return bool(jobs) and all(job.no_agent for job in jobs)
