"""The `symfeat` command."""

import atexit
import errno
import gc
import shlex
import sys
import warnings

from symfeat._cli.process import discard, prepare_streams, tell, unwind_on_signals
from symfeat._errors import Option, SymfeatError, SymfeatWarning, option_spelling, records_warnings


@records_warnings
def main() -> None:
    """Run the command. The user's mistakes end with one message and status 2."""
    option_spelling.set(_flag)
    prepare_streams()
    unwind_on_signals()
    atexit.register(gc.freeze)  # a last search for garbage would take an eighth of a small fit's time
    with warnings.catch_warnings():
        warnings.simplefilter("default", SymfeatWarning)
        warnings.showwarning = lambda message, *_: tell(f"Warning: {message}")
        try:
            _run()
        except SymfeatError as error:
            tell(f"Error: {error}")
            sys.exit(2)
        except BrokenPipeError:
            discard(sys.stdout.fileno())  # the reader has all it wants, as with `| head`
        except OSError as error:
            # Files explain their own failures, so these are of standard output.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF):
                raise
            discard(sys.stdout.fileno())
            tell(f"Error: Cannot write standard output ({error.strerror}); send it to a disk that has room.")
            sys.exit(2)


def _run() -> None:
    from symfeat._cli.commands import app

    try:
        app(prog_name="symfeat", windows_expand_args=False)  # a pattern is one argument, and `x*y` is no pattern
    except SystemExit as stop:
        # Typer makes a failure of a broken pipe. That is right only if it was reporting a mistake in the options.
        if isinstance(cause := stop.__context__, BrokenPipeError) and not hasattr(cause.__context__, "exit_code"):
            raise cause from None
        sys.stdout.flush()  # at exit it would be too late to explain a failure
        raise


def _flag(option: Option) -> str:
    name = {"cells": "cell", "bounds": "bound"}.get(option.name, option.name).replace("_", "-")
    if option.value is None or isinstance(option.value, bool):
        return f"--no-{name}" if option.value is False else f"--{name}"
    values = option.value if isinstance(option.value, list) else [option.value]
    return " ".join(f"--{name} {shlex.quote(str(value))}" for value in values)
