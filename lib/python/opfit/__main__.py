"""The `opfit` command, which is a program inside this package."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("bin") / "opfit", ["opfit", *sys.argv[1:]])


if __name__ == "__main__":
    main()
