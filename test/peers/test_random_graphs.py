"""For every target, a random graph and its conversion agree on our runtime and in LiteRT."""

import os

import pytest
from random_graphs import RandomGraph
from support import assert_close
from tflite_files import run_litert

COUNT = int(os.environ.get("OPFIT_GRAPHS", "300"))
OVERWRITTEN_IN_LITERT = 1041  # without the overwrite guard, on the MLU


@pytest.mark.parametrize("seed", sorted({*range(COUNT), OVERWRITTEN_IN_LITERT}))
def test_conversions_agree(opfit, tmp_path, seed):
    graph = RandomGraph(seed)
    source, converted, again = tmp_path / "in.tflite", tmp_path / "out.tflite", tmp_path / "again.tflite"
    source.write_bytes(original := graph.model.to_bytes())
    expected = run_litert(original, graph.inputs)
    for target in ("xnnpack", "tim-vx", "mlu"):
        opfit("convert", source, converted, "--target", target, "--exact", "--verify")
        assert_close(run_litert(converted.read_bytes(), graph.inputs), expected, 1e-4, target)
        opfit("convert", converted, again, "--target", target, "--exact")
        assert again.read_bytes() == converted.read_bytes(), f"a second conversion for {target} changed the model"
        # Rewrites within rounding are judged on floats only: later operators can magnify a quantised step at will.
        if graph.is_float:
            opfit("convert", source, converted, "--target", target)
            assert_close(run_litert(converted.read_bytes(), graph.inputs), expected, 1e-4, f"{target}, not exact")
