"""The `pragmanet` command."""

import os
import signal
import sys

from ._native import FOLDER


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and the program would inherit that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(FOLDER / "bin/pragmanet", ["pragmanet", *sys.argv[1:]])


if __name__ == "__main__":
    main()
