"""The operators and types that opfit says it runs, and a random model of each."""

import os
import re
import subprocess

from single_ops import GENERATORS
from single_ops.case import Case
from support import BINARY
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "12"))


def supported():
    table = subprocess.run([BINARY, "operators"], capture_output=True, text=True, check=True).stdout
    rows = re.findall(r"^\| (\w+) \| (.*) \|$", table, re.MULTILINE)[1:]
    return [(op, typing.strip("`")) for op, typings in rows for typing in typings.split(", ")]


def generate(op, typing, seed, stand_in_for=None, fixed=False):
    case = Case(op, typing, seed, stand_in_for)
    case.has_fixed_parameters = fixed
    GENERATORS[op](case)
    return case


def shaped_case(op, typing, seed, fixed=False):
    """A random case whose outputs have their true shapes, and its results; None if LiteRT has no kernel for it."""
    case = generate(op, typing, seed, fixed=fixed)
    try:
        expected = run_litert(case.model.to_bytes(), case.inputs)
    except (RuntimeError, ValueError):
        return None, None
    for index, array in zip(case.graph.flat.outputs, expected, strict=True):
        case.graph.flat.tensors[index].shape = list(array.shape)
    return case, expected
