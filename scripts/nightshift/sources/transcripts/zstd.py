"""Zstandard, by whichever means this machine has. None is required: without one, the caller reports the rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module

from nightshift.core.errors import Failure

MAX_BYTES = 8 * 2**20  # OpenClaw compresses rows of up to 4 MiB.
CURE = "install the zstd program, or pip install zstandard, or use Python 3.14"


@cache
def _decoder() -> Callable[[bytes], bytes] | None:
    with suppress(ImportError):
        builtin = import_module("compression.zstd")
        return lambda frame: builtin.ZstdDecompressor().decompress(frame, MAX_BYTES)
    with suppress(ImportError):
        package = import_module("zstandard").ZstdDecompressor()
        return lambda frame: package.stream_reader(frame).read(MAX_BYTES)
    import subprocess

    from nightshift.core.process import find_program

    program = find_program("zstd")
    if program is None:
        return None

    def through_program(frame: bytes) -> bytes:
        import tempfile

        with tempfile.TemporaryFile() as source:
            source.write(frame)
            source.seek(0)
            with subprocess.Popen(
                [program, "-dcq"], stdin=source, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            ) as child:
                assert child.stdout
                return child.stdout.read(MAX_BYTES)

    return through_program


def decompress(frame: bytes) -> bytes:
    decoder = _decoder()
    if decoder is None:
        raise Failure(f"compressed with Zstandard; {CURE}")
    try:
        return decoder(frame)
    except Exception:  # noqa: BLE001 - each of the decoders has an error class of its own.
        raise Failure("damaged") from None
