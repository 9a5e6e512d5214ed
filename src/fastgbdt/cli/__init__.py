"""The `fastgbdt` command."""

import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from fastgbdt.cli.arguments import make_parser
from fastgbdt.errors import FastGBDTError, require

INTERRUPTED, BROKEN_PIPE = 130, 141  # as a shell reports those signals


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    options = make_parser().parse_args(argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    # Unwinding, unlike dying on the spot, removes temporary files.
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if options.command != "describe":
            require("duckdb", "cli")
            require("pyarrow", "cli")
        importlib.import_module(f"{__name__}.{options.command}").run(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit
        return BROKEN_PIPE
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED)
    except MemoryError:
        return _fail("Out of memory.")
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except FastGBDTError as error:
        return _fail(str(error))
    finally:
        signal.signal(signal.SIGTERM, earlier)
    return 0


def _fail(message: str, status: int = 1) -> int:
    print("fastgbdt: error:", *message.splitlines(), file=sys.stderr)
    return status
