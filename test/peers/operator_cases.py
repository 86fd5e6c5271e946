"""The operators and types that opfit says it runs, and a random model of each."""

import os
import re
import subprocess

from single_ops import GENERATORS
from single_ops.case import Case
from support import BINARY

TRIALS = int(os.environ.get("OPFIT_TRIALS", "12"))


def supported():
    table = subprocess.run([BINARY, "operators"], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^\| (\w+) \| (.*) \|$", table, re.MULTILINE)[1:]
    return [(op, typing.strip("`")) for op, typings in rows for typing in typings.split(", ")]


def generate(op, typing, seed, stand_in_for=None):
    case = Case(op, typing, seed, stand_in_for)
    GENERATORS[op](case)
    return case
