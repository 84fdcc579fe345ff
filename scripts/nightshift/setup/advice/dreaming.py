"""Never schedule a second dream beside one that Hermes already runs, and name the dream settings that do nothing."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import PurePath

from nightshift.core.context import Context
from nightshift.core.errors import Failure, explain
from nightshift.dream.settings import load_dream_settings
from nightshift.setup.findings import NOTE, WARNING, Finding
from nightshift.sources.hermes_cron import read_hermes_jobs

# By the script of a Hermes job: whose it is, and the jobs of ours that would do the same work again.
GATES = {
    "dream-precheck.py": ("hermes-dreaming", ("dream", "dream-extract")),
    "dream-extract-precheck.py": ("hermes-dreaming", ("dream-extract",)),
    "dream.py": ("dream.py", ("dream", "dream-extract")),
    "dream-extract.py": ("dream-extract.py", ("dream-extract",)),
}


def advise(context: Context, files: Collection[str]) -> list[Finding]:
    if "scripts/dream.py" not in files:
        return []
    findings = []
    for job in read_hermes_jobs(context.home):
        if job.active and not job.runs and (gate := GATES.get(PurePath(job.script).name)):
            whose, doubled = gate
            text = (
                f'Hermes\' job "{job.name}" already runs {whose}, so we do not schedule {" or ".join(doubled)}.\n'
                f"To switch, run `hermes cron pause {job.id}` and then install.py again. Settings and state carry over."
            )
            findings.append(Finding(NOTE, text, withhold=doubled))
    try:
        _, settings = load_dream_settings(context)
    except Failure as error:  # Caught here, so that the jobs above are withheld all the same.
        return [*findings, Finding(WARNING, explain(error))]
    if unused := list(settings.table.unused()):
        findings.append(Finding(NOTE, f"These keys of {settings.table.file} have no effect here: {', '.join(unused)}"))
    return findings
