"""A user's target file may lack any operator. What replaces it must run in LiteRT, as the original did."""

import json
import os
import zlib

import pytest
from isolated import isolated
from operator_cases import shaped_case, supported
from support import INEXACT, assert_within
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "1"))


@pytest.mark.parametrize(("op", "typing"), [(op, typing) for op, typing in supported() if op.isupper()])
def test_replacement_runs(opfit, tmp_path, op, typing):
    source, result, target = tmp_path / "source.tflite", tmp_path / "result.tflite", tmp_path / "board.toml"
    target.write_text(f'format = 1\nwithout = ["{op}"]\n')
    was_replaced = False
    for trial in range(TRIALS):
        case, expected = shaped_case(op, typing, zlib.crc32(f"without {op} {typing} {trial}".encode()), fixed=True)
        if case is None:
            pytest.skip("LiteRT has no kernel for this operator and type")
        source.write_bytes(case.model.to_bytes())
        report = json.loads(opfit("convert", source, result, "--target", target, "--report", "-").stdout)
        if report["rewrites"]:
            was_replaced = True
            got = isolated(run_litert, result.read_bytes(), case.inputs)
            names = sorted({rewrite["name"] for rewrite in report["rewrites"]})
            assert_within(got, expected, int(report["exactness"] in INEXACT), max(case.tolerance, 1e-4), f"{names}")
    if not was_replaced:
        pytest.skip("nothing replaces this operator")
