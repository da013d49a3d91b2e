"""The standard streams and the signals of the process."""

import io
import os
import signal
import sys


def prepare_streams() -> None:
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # it was closed, as by `>&-`
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            # Windows would pipe in a code page that has no σ.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def unwind_on_signals() -> None:
    """End as Ctrl-C does, so that temporary files are removed."""

    def stop(number: int, _: object) -> None:
        discard(sys.stdout.fileno())  # flushing to a reader that has stalled would never end
        sys.exit(128 + number)

    for number in signal.Signals:
        if number.name in ("SIGTERM", "SIGHUP") and signal.getsignal(number) == signal.SIG_DFL:  # nohup ignores one
            signal.signal(number, stop)


def tell(message: str) -> None:
    """Print to standard error. If nobody can read it, the work goes on and the status stays the same."""
    try:
        print(message, file=sys.stderr)
    except OSError:
        discard(sys.stderr.fileno())


def discard(descriptor: int) -> None:
    """Keep Python from complaining when it flushes."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
