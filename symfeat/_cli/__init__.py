"""The `symfeat` command."""

import io
import os
import sys
import warnings

from symfeat._errors import SymfeatError, SymfeatWarning


def main() -> None:
    """The user's mistakes end with one message and status 2."""
    from symfeat._cli.commands import app

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8")  # Windows would pipe in a code page that has no σ
    with warnings.catch_warnings():
        warnings.simplefilter("default", SymfeatWarning)
        warnings.showwarning = lambda message, *_: print(f"Warning: {message}", file=sys.stderr)
        try:
            app(prog_name="symfeat")
        except SymfeatError as error:
            print(f"Error: {error}", file=sys.stderr)
            sys.exit(2)
        except BrokenPipeError:
            # The reader has all it wants, as with `| head`. Keep Python from complaining when it flushes.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
