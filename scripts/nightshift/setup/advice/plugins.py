"""Print the lines that switch our plugins on, for the user to add."""

from __future__ import annotations

from collections.abc import Collection

from nightshift.core.context import Context
from nightshift.core.hermes_config import read_config_value
from nightshift.setup.findings import NOTE, Finding


def advise(context: Context, files: Collection[str]) -> list[Finding]:
    ours = sorted({name.split("/")[1] for name in files if name.startswith("plugins/")})
    enabled = read_config_value(context.home, "plugins.enabled") if ours else None
    enabled = [str(name) for name in enabled] if isinstance(enabled, list) else []
    missing = [name for name in ours if name not in enabled]
    if not missing:
        return []
    lines = f"  plugins:\n    enabled: [{', '.join(enabled + missing)}]"
    return [Finding(NOTE, f"To use our plugins, put this in config.yaml and restart the gateway:\n{lines}")]
