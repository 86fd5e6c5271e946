"""For every target, a random graph and its conversion agree on our runtime and in LiteRT."""

import os
import subprocess

import numpy as np
import pytest
from fitting import assert_matches_original
from random_graphs import RandomGraph
from support import BINARY, assert_close, load_arrays
from tflite_files import Model, run_litert

COUNT = int(os.environ.get("OPFIT_GRAPHS", "300"))


@pytest.mark.parametrize("seed", range(COUNT))
def test_conversions_agree(opfit, tmp_path, seed):
    graph = RandomGraph(seed)
    source, exact, loose, again = (tmp_path / f"{name}.tflite" for name in ("in", "exact", "loose", "again"))
    source.write_bytes(original := graph.model.to_bytes())
    np.savez(tmp_path / "in.npz", *graph.inputs)

    def run_ours(model):
        opfit("run", model, "--input", tmp_path / "in.npz", "--output", tmp_path / "out.npz")
        return load_arrays(tmp_path / "out.npz")

    expected = run_litert(original, graph.inputs)
    assert_close(run_ours(source), expected, 1e-4, "our runtime")
    for target in ("xnnpack", "tim-vx", "mlu", "onert", ("gpu", "tflite-micro", "ethos-u")[seed % 3]):
        command = [BINARY, "convert", source, exact, "--target", target, "--exact"]
        verified = subprocess.run([*command, "--verify"], capture_output=True, text=True)
        if verified.returncode != 0:  # some random graphs are constant functions, of which --verify learns nothing
            assert "so comparing it shows nothing" in verified.stderr
            opfit(*command[1:])
        assert_close(run_litert(exact.read_bytes(), graph.inputs), expected, 1e-4, target)
        opfit("convert", exact, again, "--target", target, "--exact")
        assert again.read_bytes() == exact.read_bytes(), f"a second conversion for {target} changed the model"

        done = subprocess.run([BINARY, "convert", source, loose, "--target", target], capture_output=True, text=True)
        if done.returncode != 0:
            assert "that it computes wrongly" in done.stderr
            continue
        if loose.read_bytes() != exact.read_bytes():
            opfit("convert", loose, again, "--target", target)
            assert again.read_bytes() == loose.read_bytes(), f"a second conversion for {target} reached more"
            theirs = run_litert(loose.read_bytes(), graph.inputs)
            assert_close(run_ours(loose), theirs, 1e-4, f"{target}, not exact, on our runtime")
            if graph.is_float:
                assert_close(theirs, expected, 1e-4, f"{target}, not exact")
            else:
                assert_matches_original(source, loose, graph.inputs)


def test_litert_does_not_write_over_a_tensor_that_is_still_needed(opfit, tmp_path):
    graph, x = Model().main, np.arange(1, 7, dtype="float32").reshape(2, 3)
    doubled, flat, squared = graph.tensor("float32", [2, 3]), graph.tensor("float32", [6]), graph.tensor("float32", [6])
    graph.node("RELU", [graph.input("float32", [2, 3])], [positive := graph.tensor("float32", [2, 3])])
    graph.node("ADD", [positive, graph.constant(x)], [doubled], "AddOptions")
    graph.node("RESHAPE", [doubled, graph.constant(np.int32([6]))], [flat])
    graph.node("MUL", [flat, graph.constant(x.ravel())], [squared], "MulOptions")
    graph.node("RELU", [squared], [graph.output("float32", [6])])
    graph.node("RELU", [doubled], [graph.output("float32", [2, 3])])
    (tmp_path / "in.tflite").write_bytes(original := graph.model.to_bytes())
    assert not np.array_equal(run_litert(original, [x])[1], 2 * x), "LiteRT no longer needs the overwrite guard here"
    opfit("convert", tmp_path / "in.tflite", tmp_path / "out.tflite", "--target", "xnnpack")
    assert_close(run_litert((tmp_path / "out.tflite").read_bytes(), [x]), [2 * x.ravel() ** 2, 2 * x], 0)
