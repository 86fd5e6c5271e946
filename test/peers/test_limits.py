"""Past each limit in docs/limits.md comes a refusal that names it, in little memory and time."""

import zipfile

import numpy as np
import pytest
from support import run_capped
from tflite_files import Graph, Model


def ints(graph, *values):
    return graph.constant(np.int32(values))


def padded(amount, steps=1):
    """Its stored shapes are small, as if the amounts were damaged."""
    graph = Model().main
    x = graph.input("float32", [1, 4, 4, 4])
    amounts = graph.constant(np.int32([[0, 0], [0, amount], [0, 1000], [0, 0]]))
    for _ in range(steps):
        graph.node("PAD", [x, amounts], [graph.output("float32", [1, 5, 5, 4])])
    return graph.model


def of_rank(rank):
    graph = Model().main
    graph.node("NEG", [graph.input("float32", [1] * rank)], [graph.output("float32", [1] * rank)])
    return graph.model


def reshaped_to_rank(rank):
    graph = Model().main
    graph.node("RESHAPE", [graph.input("float32", [1]), ints(graph, *[1] * rank)], [graph.output("float32")])
    return graph.model


def resized_to_one_long_row():
    graph = Model().main
    operands = [graph.input("uint8", [1, 1, 1, 1]), ints(graph, 1, 2**31 - 1)]
    graph.node("RESIZE_NEAREST_NEIGHBOR", operands, [graph.output("uint8")], "ResizeNearestNeighborOptions")
    return graph.model


def pooled_everywhere(side):
    graph, shape = Model().main, [1, side, side, 1]
    window = {"filter_height": side, "filter_width": side, "stride_h": 1, "stride_w": 1}
    graph.node(
        "MAX_POOL_2D", [graph.input("float32", shape)], [graph.output("float32", shape)], "Pool2DOptions", **window
    )
    return graph.model


def endless_loop():
    model = Model()
    condition, body = Graph(model), Graph(model)
    condition.node("EQUAL", [condition.input("int32", [1])] * 2, [condition.output("bool", [1])])
    body.node("NEG", [body.input("int32", [1])], [body.output("int32", [1])])
    parts = {"cond_subgraph_index": 1, "body_subgraph_index": 2}
    model.main.node(
        "WHILE", [model.main.input("int32", [1])], [model.main.output("int32", [1])], "WhileOptions", **parts
    )
    return model


def nested(depth, last_calls):
    model = Model()
    for graph in [model.main, *(Graph(model) for _ in range(depth))]:
        callee = graph.index + 1 if graph.index < depth else last_calls
        operands = [graph.input("bool", [1])] * 2
        branches = {"then_subgraph_index": callee, "else_subgraph_index": callee}
        graph.node("IF", operands, [graph.output("bool", [1])], "IfOptions", **branches)
    return model


def with_a_huge_input():
    graph = Model().main
    graph.node("NEG", [graph.input("float32", [2**13, 2**13])], [graph.output("float32", [2**13, 2**13])])
    return graph.model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: of_rank(65), "rank 65 is over the limit of 64"),
        (lambda: reshaped_to_rank(100_000), "rank 100000 is over the limit of 64"),
        (lambda: padded(2**31 - 1), "the output would have shape"),
        (lambda: padded(1_000_000), "is over the memory limit of 8192 MiB (--memory-limit)"),
        (lambda: padded(100_000, steps=8), "over the memory limit of 8192 MiB (--memory-limit)"),
        (resized_to_one_long_row, "over the memory limit of 8192 MiB (--memory-limit)"),
        (lambda: pooled_everywhere(2048), "over the work limit of 1e+14 (--work-limit)"),
        (endless_loop, "over the loop limit of 1000000 subgraph calls (--loop-limit)"),
        (lambda: nested(5000, last_calls=0), "subgraphs nest deeper than the limit of 64"),
        (lambda: nested(3, last_calls=1), "a subgraph calls itself"),
        (with_a_huge_input, "over the limit of 33554432 elements for generated inputs"),
    ],
)
def test_a_run_is_refused(tmp_path, make, message):
    (tmp_path / "in.tflite").write_bytes(make().to_bytes())
    done = run_capped("run", tmp_path / "in.tflite", memory=2 << 30)
    assert done.returncode == 1
    assert message in done.stderr
    assert len(done.stderr) < 2000


@pytest.mark.parametrize("make", [lambda: padded(180_000), lambda: pooled_everywhere(512), endless_loop])
def test_verification_does_only_what_the_stored_shapes_call_for(tmp_path, make):
    (tmp_path / "in.tflite").write_bytes(make().to_bytes())
    done = run_capped("convert", tmp_path / "in.tflite", tmp_path / "out.circle", "--verify", memory=2 << 30)
    assert done.returncode == 1
    assert "(--work-limit)" in done.stderr
    assert not (tmp_path / "out.circle").exists()


def test_the_limits_themselves_are_allowed_and_flags_move_them(opfit, tmp_path):
    (path := tmp_path / "in.tflite").write_bytes(of_rank(64).to_bytes())
    opfit("convert", path, tmp_path / "out.circle", "--target", "mlu", "--verify")
    path.write_bytes(pooled_everywhere(112).to_bytes())
    opfit("verify", path, path, status=1)
    opfit("verify", path, path, "--work-limit", "1e10")
    opfit("run", path, "--memory-limit", "1MiB")
    opfit("run", path, "--memory-limit", "90KiB", status=1)


def test_running_out_of_memory_below_the_limit_is_an_error_too(tmp_path):
    (tmp_path / "in.tflite").write_bytes(padded(180_000).to_bytes())
    done = run_capped("run", tmp_path / "in.tflite", memory=2 << 30)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "opfit: error: out of memory")


def test_folding_leaves_what_would_be_large(tmp_path):
    graph, shape = Model().main, [2**14, 2**14]
    filled = graph.tensor("float32", shape)
    graph.node("FILL", [ints(graph, *shape), graph.constant(np.float32(1))], [filled])
    graph.node("ADD", [graph.input("float32", [1]), filled], [graph.output("float32", shape)], "AddOptions")
    (tmp_path / "in.tflite").write_bytes(graph.model.to_bytes())
    done = run_capped("convert", tmp_path / "in.tflite", tmp_path / "out.circle", "--target", "xnnpack", memory=2 << 30)
    assert done.returncode == 0
    assert (tmp_path / "out.circle").stat().st_size < 2000


def test_a_rewrite_that_would_grow_too_much_is_declined(tmp_path):
    graph = Model().main
    for count in [2**27, *[2**24] * 9]:
        operands = [graph.input("float32", [1]), graph.constant(np.int32([[0, count]])), graph.constant(np.float32(1))]
        graph.node("PADV2", operands, [graph.output("float32", [count + 1])])
    (tmp_path / "in.tflite").write_bytes(graph.model.to_bytes())
    (target := tmp_path / "t.toml").write_text(
        "format = 1\nextends = 'tim-vx'\nlowerings.forbid = 'pad-by-concatenation'"
    )
    done = run_capped("check", tmp_path / "in.tflite", "--target", target, "-v", memory=2 << 30)
    assert done.returncode == 3
    assert "padding of shape [134217728] is too large" in done.stdout
    assert "new constants would pass the limit of 512 MiB plus 16 times the model's own" in done.stdout


def test_an_archive_that_expands_too_much_is_refused(tmp_path):
    (tmp_path / "in.tflite").write_bytes(of_rank(1).to_bytes())
    with (
        zipfile.ZipFile(tmp_path / "in.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("0.npy", "w") as member,
    ):
        for _ in range(65):
            member.write(bytes(16 << 20))
    done = run_capped("run", tmp_path / "in.tflite", "--input", tmp_path / "in.npz", memory=1 << 30)
    assert done.returncode == 1
    assert "expands by more than the limit of 1073741824 bytes" in done.stderr
