"""The size and type rules of tflite-micro and ethos-u, from both sides: what fits works, and what does not, fails."""

import json
import os
import subprocess
from functools import partial

import limit_probes as p
import pytest
from fitting import difference
from isolated import BackendError, isolated
from micro_process import run_micro
from operator_cases import shaped_case, supported
from support import BINARY
from test_ethos_u import left_on_cpu
from tflite_files import run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "6"))
TYPE_RULES = {"data-type", "result-type", "tensor-type", "type-combination", "quantize-types"}


def broken_rules(target, folder, case):
    (path := folder / "fitted.tflite").write_bytes(case.model.to_bytes())
    done = subprocess.run([BINARY, "check", path, "--target", target, "--json"], capture_output=True, text=True)
    assert done.returncode in (0, 3), done.stderr
    nodes = json.loads(done.stdout)["before"]["nodes"]
    return {violation["rule"] for node in nodes for violation in node.get("violations", [])}


def works(target, folder, case):
    """Call broken_rules first, which writes the model."""
    try:
        if target == "ethos-u":
            return not isolated(left_on_cpu, folder, target, seconds=120)
        outputs = run_micro(case.model.to_bytes(), case.inputs, case.graph.flat.outputs)
    except BackendError:
        return False
    expected = isolated(run_litert, case.model.to_bytes(), case.inputs)
    return not any(difference(got, want, 1, int16_steps=1) for got, want in zip(outputs, expected, strict=True))


def rank_limit(op, rank, rule="rank", **more):
    return rule, partial(p.of_rank, op, **more), rank, rank + 1


# The rule, a model for a size, the last size that it allows and the first that it does not.
MICRO_LIMITS = [
    ("input-count", p.joined, 10, 11),
    ("softmax-length", lambda n: p.softmax([1, n], is_flat=True), 511, 512),
    ("softmax-length", lambda n: p.softmax([1, n], to="int16", is_flat=True), 8191, 8192),
    ("not-empty", lambda n: p.probe("RELU", [[2, n]], [2, n]), 1, 0),
    ("depth-multiplier", lambda n: p.depthwise(multiplier=n), 1, 2),
    rank_limit("STRIDED_SLICE", 4),
    rank_limit("L2_NORMALIZATION", 4, "rank-4"),
    rank_limit("PRELU", 4, "rank-4", dtype="float32"),
    *(rank_limit(op, 5, "rank-5") for op in ("BATCH_MATMUL", "PAD", "SLICE", "TRANSPOSE")),
    rank_limit("CONCATENATION", 6),
]
MAX, AVERAGE, NEAREST, BILINEAR = "MAX_POOL_2D", "AVERAGE_POOL_2D", "RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"
ETHOS_LIMITS = [
    ("weight-sum", lambda n: p.dense(n, weight=-128), 65024, 65025),
    ("weight-sum", lambda n: p.conv((3, 3), depth=n, weight=127), 7281, 7282),
    ("bias-range", lambda n: p.dense(4, dtype="int16", bias=n), 2**39 - 1, 2**40),
    ("long-axis", p.dense, 65536, 65537),
    ("long-axis", lambda n: p.conv((1, 1), (1, 1), depth=n), 65536, 65537),
    ("long-axis", lambda n: p.softmax([1, n]), 65536, 65537),
    ("long-axis", lambda n: p.matmul(2, n, 2), 65536, 65537),
    ("long-axis", lambda n: p.matmul(2, 2, n), 65536, 65537),
    ("long-axis", lambda n: p.reduced("MEAN", [1, 2, n], [1]), 65536, 65537),
    ("long-axis", lambda n: p.resize(NEAREST, (1, n), (2, 2 * n)), 32768, 32769),
    ("sum-size", lambda n: p.reduced("SUM", [1, n], [1]), 65536, 65537),
    ("sum-size", lambda n: p.reduced("SUM", [2, 3, n], [1]), 65536, 65537),
    ("softmax-size", lambda n: p.softmax([n, 2]), 65536, 65537),
    ("transpose-size", lambda n: p.transpose([n, 2], [1, 0]), 65536, 65537),
    ("transpose-size", lambda n: p.transpose([2, 256, n, 2], [3, 1, 2, 0]), 256, 257),
    ("int32-transpose", lambda order: p.transpose([2, 3, 4], order, dtype="int32"), (1, 0, 2), (2, 1, 0)),
    ("window-size", lambda n: p.pool(MAX, (258, 2), (n, 1)), 256, 257),
    ("window-size", lambda n: p.pool(MAX, (256, 258), (256, n)), 256, 257),
    ("window-size", lambda n: p.pool(AVERAGE, (12, 12), (n, 1), 1, p.SAME), 8, 9),
    ("long-stride", lambda n: p.conv(stride=(1, n)), 3, 4),
    ("long-stride", lambda n: p.conv(window=(n, n), stride=(4, 4)), 4, 5),
    ("long-stride", lambda n: p.conv((16, 16), stride=(4, 4), padding=p.VALID, dilation=n), 1, 2),
    ("stride", lambda n: p.depthwise(stride=(n, n), padding=p.VALID), 3, 4),
    ("last-axis", lambda n: p.arg_max([2, n], 1), 127, 128),
    ("last-axis", lambda n: p.arg_max([n, 2, 2, 3], 3), 1, 2),
    ("mean-size", lambda n: p.reduced("MEAN", [1, n, 2, 2], [1]), 4096, 4097),
    ("mean-size", lambda n: p.reduced("MEAN", [n, 2, 2, 2], [1]), 1, 2),
    ("mean-size", lambda n: p.reduced("MEAN", [1, n, 2, 2], [3]), 1, 2),
    ("mean-size", lambda n: p.reduced("MEAN", [1, 256, n, 1], [1, 2], dtype="int16"), 256, 257),
    ("resize-factor", lambda n: p.resize(BILINEAR, (2, 2), (n, n)), 16, 32),
    ("resize-factor", lambda n: p.resize(BILINEAR, (2, 2), (n, n), half_pixel_centers=True), 4, 8),
    ("resize-factor", lambda on: p.resize(BILINEAR, (1, 3), (1, 3), half_pixel_centers=on), False, True),
    ("resize-factor", lambda n: p.resize(NEAREST, (n, 2), (n, 4)), 1, 2),
    ("resize-factor", lambda n: p.resize(NEAREST, (2, 2), (4, 4), n), 1, 2),
    ("transposed-size", lambda n: p.upconv((2, 2), (3, 3), (n, n)), 2, 3),
    ("transposed-size", lambda n: p.upconv((n, 4), (1, 3), (1, 2)), 1, 2),
    ("transposed-size", lambda n: p.upconv((4, 1), (3, n), (2, 1)), 1, 3),
    ("transposed-size", lambda n: p.upconv((4, 4), (n, n), (2, 2), p.VALID), 2, 1),
    ("plain-slice", lambda n: p.strided([4, 4], [2, n]), 1, 2),
    ("data-type", lambda dtype: p.of_rank("HARD_SWISH", 2, dtype), "uint8", "int16"),
    ("no-scalars", lambda n: p.of_rank("RELU", n), 1, 0),
    rank_limit("MEAN", 4, "rank-4"),
    *(rank_limit(op, 8, broadcasts=True) for op in ("ADD", "SLICE", "TRANSPOSE")),
]
LIMITS = [("tflite-micro", *limit) for limit in MICRO_LIMITS] + [("ethos-u", *limit) for limit in ETHOS_LIMITS]


@pytest.mark.parametrize(("target", "rule", "model_of", "last", "beyond"), LIMITS)
def test_size_limit(tmp_path, target, rule, model_of, last, beyond):
    assert not broken_rules(target, tmp_path, case := model_of(last))
    assert works(target, tmp_path, case)
    assert rule in broken_rules(target, tmp_path, case := model_of(beyond))
    assert not works(target, tmp_path, case)


def test_vela_keeps_40_bits_of_a_bias(tmp_path):
    def compiled(bias):
        rules = broken_rules("ethos-u", tmp_path, case := p.dense(4, dtype="int16", bias=bias))
        assert works("ethos-u", tmp_path, case)
        return rules, (tmp_path / "fitted_vela.tflite").read_bytes()

    (no_rules, lowest), (rules, wrapped) = compiled(-(2**39)), compiled(2**39)
    assert (no_rules, rules) == (set(), {"bias-range"})
    assert wrapped == lowest != compiled(0)[1]


@pytest.mark.skipif("OPFIT_TRIALS" not in os.environ, reason="a long sweep; set OPFIT_TRIALS")
@pytest.mark.parametrize(
    ("op", "typing"), [pair for pair in supported() if not pair[1].startswith(("complex", "float64", "uint16"))]
)
@pytest.mark.parametrize("target", ["tflite-micro", "ethos-u"])
def test_refused_type_fails(tmp_path, target, op, typing):
    tried = 0
    for seed in range(TRIALS):
        case, _ = shaped_case(op, typing, seed, fixed=True)
        if case is not None and (rules := broken_rules(target, tmp_path, case)) and rules <= TYPE_RULES:
            if not works(target, tmp_path, case):
                return
            tried += 1
    assert tried < TRIALS / 2, f"{target} takes all {tried} models that were refused for their types"
