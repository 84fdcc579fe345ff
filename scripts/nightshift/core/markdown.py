"""Write the parts of a Markdown page that have a syntax of their own: front matter and tables."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping, Sequence


def yaml_value(value: object) -> str:
    """JSON is also YAML, once the characters that YAML forbids or reads as line ends are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return re.sub("[\x7f-\x9f\u2028\u2029\ufffe\uffff]", lambda found: f"\\u{ord(found[0]):04x}", text)


def front_matter(fields: Mapping[str, object]) -> str:
    """Each value is quoted on one line, so that no title can break out of the front matter."""
    return "---\n" + "".join(f"{key}: {yaml_value(value)}\n" for key, value in fields.items()) + "---\n"


def markdown_table(heads: Sequence[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells must already be escaped."""
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [heads, ["---"] * len(heads), *rows])
