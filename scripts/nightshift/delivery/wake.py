"""Wake the agent for one unattended turn, and read the JSON that it may end its reply with."""

from __future__ import annotations

import json
import re
from typing import Any

from nightshift.core.context import Context
from nightshift.core.errors import Failure
from nightshift.core.files import read_text
from nightshift.core.home import SCRIPTS, state_dir
from nightshift.core.jobs import Job
from nightshift.core.screen import fence
from nightshift.sources.hermes_cli import run_hermes

# Hermes takes no toolset to mean all of them. This one only keeps a list, inside the turn.
SMALLEST_TOOLSET = "todo"
MAX_TURNS = 12
MAX_PROMPT_BYTES = 120_000  # It travels as one argument, and Linux allows 128 KiB.
MAX_TEMPLATE_BYTES = 30 * 2**10  # The rest of the prompt is for the findings.


class NoAnswer(Failure):
    """The job had work for the agent, and the agent did not answer."""


def read_prompt(context: Context, job: Job) -> str:
    path = state_dir(context.home) / "prompts" / job.prompt
    text = read_text(path, MAX_TEMPLATE_BYTES, exactly=True)
    if text is None:  # Run from a checkout, with nothing installed.
        text = read_text(SCRIPTS.parent / "templates" / "prompts" / job.prompt)
    if not text or not text.strip():
        raise NoAnswer(f"the prompt {path} is missing or empty; write it, or delete it and run install.py to get ours")
    return text.strip()


def compose(context: Context, job: Job, brief: str) -> str:
    head = (
        f"[Nightshift job {job.name}, {context.now:%Y-%m-%d %H:%M %Z}. Nobody is present, so ask no questions."
        f" If there is nothing worth telling the user, answer [SILENT].]\n\n{read_prompt(context, job)}\n\n"
    )
    room = MAX_PROMPT_BYTES - len(head.encode()) - 5000  # Screening can lengthen a text.
    raw = brief.encode("utf-8", "replace")
    if len(raw) > room:
        brief = raw[:room].decode(errors="ignore") + "\n[cut: the rest did not fit]"
    return head + fence(f"what {job.name} found", brief)


def wake(context: Context, launcher: list[str], job: Job, prompt: str) -> str:
    """Return the agent's reply. `--source tool` keeps the turn out of the journal and of memory search."""
    toolsets = ",".join(job.toolsets) or SMALLEST_TOOLSET
    arguments = ["chat", "-Q", "-q", prompt, "-t", toolsets, "--source", "tool", "--max-turns", str(MAX_TURNS)]
    finished = run_hermes(launcher, context.home, arguments + (["-m", job.model] if job.model else []), job.timeout)
    if not finished.ok:
        without_session = finished._replace(stderr=re.sub(r"(?m)^session_id: .*$", "", finished.stderr))
        raise NoAnswer(f"the agent did not answer: {without_session.complaint}")
    reply = finished.stdout.strip()
    if reply in ("", "(empty)"):
        raise NoAnswer("the agent's reply was empty; check the model with `hermes chat`")
    return reply


def split_reply(reply: str) -> tuple[str, dict[str, Any] | None]:
    """Return a reply's words and the JSON object that ends it, fenced or not. None if there is no such object."""
    body = re.sub(r"\s*```\s*$", "", reply.rstrip())
    for start in re.finditer(r"\{", body if body.endswith("}") else ""):
        try:
            found = json.loads(body[start.start() :])
        except (ValueError, RecursionError):
            continue
        return re.sub(r"(?i)```(?:json)?$", "", body[: start.start()].rstrip()).strip(), found
    return reply.strip(), None
