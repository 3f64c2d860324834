"""The command line: parse, call, print."""

import io
import os
import signal
import sys

from radioprint.cli.app import app
from radioprint.cli.output import complain, show_messages
from radioprint.errors import RadioprintError

_PACKAGES = {"sklearn": "scikit-learn", "zmq": "pyzmq"}  # where a package is not named like its module


def main() -> None:
    show_messages()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name need not fit the terminal's encoding
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that temporary files are removed
    try:
        app(prog_name="radioprint")
    except RadioprintError as error:
        complain(error)
        sys.exit(1)
    except ModuleNotFoundError as error:  # as in an install without torch
        module = str(error.name).partition(".")[0]
        package = _PACKAGES.get(module, module)
        complain(f"This needs the package {package}, which is not installed. Run: pip install {package}")
        sys.exit(1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
