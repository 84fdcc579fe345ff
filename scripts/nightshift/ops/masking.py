"""Mask secrets inside JSON without breaking it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from nightshift.core.secrets import MASK
from nightshift.sources.transcripts.hermes import parsed_json

_OPAQUE_KEYS = ("signature", "thinkingSignature", "data")  # Base64, which a mask would ruin.


def masked(value: Any, mask: Callable[[str], str], key: str = "") -> Any:
    """Mask every string of a value. JSON inside a string is masked as JSON, so that it still parses."""
    if isinstance(value, dict):
        return {name: masked(item, mask, name) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    if not isinstance(value, str) or (key in _OPAQUE_KEYS and len(value) > 200 and " " not in value):
        return value
    if re.search("(?i)pass|secret|key|token", key) and mask(f'{key}: "{value}"') == f'{key}: "{MASK}"':
        return MASK
    if mask(value) == value:
        return value
    pieces = [value] if isinstance(parsed_json(value), dict) else re.split(r"(?m)^(\{.*\})$", value)
    return "".join(
        json.dumps(masked(inner, mask), ensure_ascii=False) if isinstance(inner, dict) else mask(piece)
        for piece, inner in zip(pieces, map(parsed_json, pieces))
    )
