"""Export a tool as one file: its own text, with the modules and data that it uses written out above it."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from nightshift import __version__
from nightshift.core.errors import UsageError
from nightshift.core.table import suggest
from nightshift.setup.payload import load_payload

FUTURE = "from __future__ import annotations\n"
DATA = "scripts/nightshift/data/"
LOADER = '''
class _Embedded:
    """Imports `nightshift` from the texts above instead of from a folder."""

    def find_spec(self, name, path=None, target=None):
        return ModuleSpec(name, self, is_package=True) if name in _MODULES else None

    def create_module(self, spec):
        return None

    def exec_module(self, module):
        module.__file__ = __file__
        exec(compile(_MODULES[module.__name__], module.__name__, "exec"), module.__dict__)


sys.meta_path.insert(0, _Embedded())
import_module("nightshift.core.resources").EMBEDDED.update(_DATA)
'''


def imported_names(source: str) -> Iterator[str]:
    """Every dotted name that `source` imports, inside functions too. `from a import b` gives a and a.b."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def _modules_used(source: str, files: dict[str, bytes]) -> dict[str, str]:
    found: dict[str, str] = {}
    names = list(imported_names(source))
    names += ["nightshift.core.resources"] if "nightshift" in {name.partition(".")[0] for name in names} else []
    for name in names:
        stem = f"scripts/{name.replace('.', '/')}"
        text = files.get(f"{stem}.py", files.get(f"{stem}/__init__.py"))
        if name.partition(".")[0] == "nightshift" and name not in found and text is not None:
            found[name] = text.decode()
            names += [name.rpartition(".")[0], *imported_names(found[name])]
    return dict(sorted(found.items()))


def _data_used(code: str, files: dict[str, bytes]) -> dict[str, str]:
    data = {name.removeprefix(DATA): content for name, content in files.items() if name.startswith(DATA)}
    return {
        name: content.decode()
        for name, content in data.items()
        if re.search(rf"""["']{re.escape(name.split("/")[0])}{"/" if "/" in name else ""}""", code)
    }


def _literal(text: str) -> str:
    """The text as it is, between triple quotes, wherever Python allows that."""
    if "'''" not in text and "\r" not in text and text.endswith("\n"):
        return f"r'''{text}'''"
    return "(\n" + "".join(f"    {line!r}\n" for line in text.splitlines(keepends=True) or [""]) + ")"


def export(root: Path, typed: str) -> str:
    files = load_payload(root, None).code
    tools = {Path(name).stem: content for name, content in files.items() if re.fullmatch(r"scripts/[^/]+\.py", name)}
    name = typed.strip().lower().removesuffix(".py")
    if name not in tools:
        raise UsageError(f'there is no tool "{typed}"; {suggest(name, tools)}')
    source = tools[name].decode()
    modules = _modules_used(source, files)
    if not modules:
        return source
    head, _, body = source.partition(FUTURE)
    rule = f"# {'-' * 100}\n"
    parts = [
        head + FUTURE,
        f"# Exported from Nightshift {__version__} (MIT licence). First come the shared modules, word for word.\n"
        '# The tool itself starts at "THE TOOL".\n',
        "import sys\nfrom importlib import import_module\nfrom importlib.machinery import ModuleSpec\n",
        "_MODULES = {}\n_DATA = {}\n",
        *(f'{rule}_MODULES["{module}"] = {_literal(text)}\n' for module, text in modules.items()),
        *(
            f'{rule}_DATA["{path}"] = {_literal(text)}\n'
            for path, text in _data_used("".join([source, *modules.values()]), files).items()
        ),
        LOADER,
        f"{rule}# THE TOOL\n{rule}{body}",
    ]
    return "\n".join(parts)
