"""The common operators and the layout passes, on random graphs and at high ranks."""

import numpy as np
import pytest
from onnx_graphs import RandomGraph
from onnx_import import assert_imports, converted, model_of, noise, operators, run_litert, run_onnxruntime


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.parametrize("axes", ["fixed", "dynamic"])
def test_random_graph(tmp_path, axes, seed):
    graph = RandomGraph(2 * seed + (axes == "dynamic"), axes == "dynamic")
    done, _ = converted(tmp_path, graph.model)
    if done.returncode == 1 and ("--input-shape x=" in done.stderr or "ONNX Runtime disagree" in done.stderr):
        pytest.skip(done.stderr)
    assert_imports(tmp_path, graph.model, *graph.feeds, tolerance=1e-4)


@pytest.mark.parametrize("rank", [6, 7])
@pytest.mark.parametrize(
    "call", ["Pad(x, pads)", "MatMul(x, x)", "ReduceMean(x, one)", "Concat <axis=1> (x, x)", "Transpose(x)"]
)
def test_high_rank(tmp_path, call, rank):
    pads = [1, 0] + [0] * (2 * rank - 2)
    model = model_of(f"g (float[{','.join('2' * rank)}] x) => (y) {{ y = {call} }}", pads=pads, one=[1])
    assert_imports(tmp_path, model, {"x": noise(*[2] * rank)})


def test_rank_beyond_litert_is_refused(tmp_path):
    done, path = converted(tmp_path, model_of("g (float[2,2,2,2,2,2,2,2,2] x) => (y) { y = Transpose(x) }"))
    assert done.returncode == 1 and "has rank 9" in done.stderr and not path.exists()


CONSTANTS = {
    "w1": noise(4, 4, 3),
    "w3": noise(4, 4, 3, seed=1),
    "w2": noise(4, 4, 3, 3),
    "w0": noise(4, 4, 1, 1),
    "c": noise(4) ** 2,
    "m": noise(5, 144),
}
LAYOUTS = {
    "one_dimension": (
        "[N,4,L]",
        "a = Conv <pads=[1,1]> (x, w1) b = BatchNormalization(a, c, c, c, c) d = Relu(b) y = Conv <pads=[1,1]> (d, w3)",
        "TRANSPOSE EXPAND_DIMS CONV_2D CONV_2D SQUEEZE TRANSPOSE",
    ),
    "squeeze_and_excite": (
        "[N,4,6,6]",
        "a = Conv <pads=[1,1,1,1]> (x, w2) p = GlobalAveragePool(a) q = Conv(p, w0) r = Relu(q) s = Conv(r, w0) "
        "g = Sigmoid(s) e = Mul(a, g) f = Flatten(e) y = Gemm <transB=1> (f, m)",
        "TRANSPOSE CONV_2D MEAN CONV_2D CONV_2D LOGISTIC MUL RESHAPE FULLY_CONNECTED",
    ),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_transposes_stay_only_at_the_ports(tmp_path, name):
    shape, body, expected = LAYOUTS[name]
    feeds = [{"x": noise(n, 4, *([n + 5] if "L" in shape else [6, 6]))} for n in (1, 3)]
    path = assert_imports(tmp_path, model_of(f"g (float{shape} x) => (y) {{ {body} }}", **CONSTANTS), *feeds)
    assert " ".join(op for op, _ in operators(path)) == expected


def test_int64_division_is_exact(tmp_path):
    a = np.array([2**62 + 1, -(2**53) - 1, 7, -7, 2**40 - 1], "i8")
    feed = {"a": a, "b": np.array([3, 5, -2, 2, 2**20], "i8")}
    path = assert_imports(tmp_path, model_of("g (int64[5] a, int64[5] b) => (y) { y = Div(a, b) }"), feed)
    assert run_litert(path, feed)[0].tolist() == [(2**62 + 1) // 3, -((2**53 + 1) // 5), -3, -3, 2**20 - 1]


@pytest.mark.parametrize(("outputs", "width", "stride", "pad"), [(1, 64, 2, 0), (8, 39, 1, 19), (2, 33, 1, 5)])
def test_wide_filter_with_few_outputs_is_widened(tmp_path, outputs, width, stride, pad):
    text = f"g (float[2,3,5,203] x) => (y) {{ y = Conv <strides=[1,{stride}], pads=[1,{pad},1,{pad}]> (x, w, b) }}"
    model = model_of(text, w=noise(outputs, 3, 3, width), b=noise(outputs))
    names = [op for op, _ in operators(assert_imports(tmp_path, model, {"x": noise(2, 3, 5, 203)}))]
    assert names.count("CONV_2D") == 1 and "RESHAPE" in names


def test_interleaved_channels_are_taken_apart_by_one_transpose(tmp_path):
    text = "g (float[40,30,2] x) => (y, z) { y = Gather <axis=2> (x, first) z = Gather <axis=2> (x, second) }"
    path = assert_imports(tmp_path, model_of(text, first=0, second=1), {"x": noise(40, 30, 2)})
    assert [op for op, _ in operators(path)].count("TRANSPOSE") == 1


def test_integer_powers(tmp_path):
    feed = {"a": np.array([3, -2, 0, -1, -1, 2, 1], "i8"), "b": np.array([20, 5, 64, 65, -3, -1, -7], "i8")}
    assert_imports(tmp_path, model_of("g (int64[7] a, int64[7] b) => (y) { y = Pow(a, b) }"), feed)


def test_a_new_image_size_keeps_onnx_padding(tmp_path):
    """At 7 the padding is TFLite's SAME, and at 8 it is not."""
    text = "g (float[1,4,{0},{0}] x) => (y) {{ y = Conv <strides=[2,2], pads=[1,1,1,1]> (x, w2) }}"
    larger = model_of(text.format(8), **CONSTANTS)
    assert_imports(
        tmp_path,
        model_of(text.format(7), **CONSTANTS),
        {"x": noise(1, 4, 8, 8)},
        flags=["--input-shape", "1,4,8,8"],
        reference=lambda _, feed: run_onnxruntime(larger, feed),
    )


def test_a_new_image_size_is_not_taken_for_a_batch(tmp_path):
    model = model_of("g (float[1,4,2,2] x) => (float[1,16] y) { y = Reshape(x, rows) }", rows=[-1, 16])
    done, _ = converted(tmp_path, model, "--input-shape", "1,4,4,4")
    assert done.returncode == 1 and "would have shape [4,16]" in done.stderr
