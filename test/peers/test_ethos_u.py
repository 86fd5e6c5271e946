"""The Ethos-U targets against Arm's compiler: what passes --strict, Vela places wholly on the NPU."""

import os
import zlib

import pytest
from ai_edge_litert import schema_py_generated as schema
from ethosu.vela import vela
from fitting import conclude, difference, fitted_model
from isolated import BackendError, isolated
from operator_cases import shaped_case, supported
from random_graphs import RandomGraph
from support import INEXACT
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "1"))
GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "100"))
NAMES = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}


ACCELERATORS = {"ethos-u": "ethos-u55-128", "ethos-u85": "ethos-u85-256"}


def left_on_cpu(folder, target):
    arguments = [folder / "fitted.tflite", "--accelerator-config", ACCELERATORS[target], "--output-dir", folder]
    assert vela.main([str(argument) for argument in arguments]) == 0
    model = schema.ModelT.InitFromPackedBuf((folder / "fitted_vela.tflite").read_bytes(), 0)
    codes = [model.operatorCodes[node.opcodeIndex] for node in model.subgraphs[0].operators or []]
    return [NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in codes if code.customCode != b"ethos-u"]


def fault_in_vela(folder, report):
    nodes = report["after"]["nodes"]
    try:
        left = isolated(left_on_cpu, folder, report["target"], seconds=120)
    except BackendError as error:
        left = [str(error)[:200]]
    for node in nodes:
        if node["placement"] == "boundary" and node["operator"] in left:
            left.remove(node["operator"])
    return left and f"{' '.join(node['operator'] for node in nodes)[:200]}: on the CPU: {left}"


INTEGERS = ("int8", "uint8", "int16", "int32")
TYPES = {"ethos-u": INTEGERS, "ethos-u85": (*INTEGERS, "bool")}


@pytest.mark.parametrize(
    ("target", "op", "typing"), [(t, *p) for t, types in TYPES.items() for p in supported() if p[1].startswith(types)]
)
def test_single_operator(tmp_path, target, op, typing):
    faults = {}
    for trial in range(TRIALS):
        case, expected = shaped_case(op, typing, zlib.crc32(f"{op} {typing} {trial}".encode()), fixed=True)
        if case is None or not (fitted := fitted_model(target, tmp_path, case.model.to_bytes())):
            continue
        outputs = zip(run_litert(fitted[0], case.inputs), expected, strict=True)
        wrong = [difference(got, want, fitted[1]["exactness"] in INEXACT) for got, want in outputs]
        faults[trial] = next(filter(None, wrong), None) or fault_in_vela(tmp_path, fitted[1])
    conclude(faults)


@pytest.mark.parametrize("seed", [seed for seed in range(GRAPHS) if seed % 4 >= 2])  # the quantised ones
@pytest.mark.parametrize("target", ACCELERATORS)
def test_random_graph(tmp_path, target, seed):
    if not (fitted := fitted_model(target, tmp_path, RandomGraph(seed).model.to_bytes())):
        pytest.skip("the graph does not fit")
    fault = fault_in_vela(tmp_path, fitted[1])
    assert not fault, fault
