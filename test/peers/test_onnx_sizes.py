"""ONNX output is right for sizes other than the stored ones, for empty tensors, and for integers near their limits."""

import os
import re
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from isolated import BackendError, isolated
from operator_cases import shaped_case, supported
from support import BINARY
from test_onnx import FOREIGN_TYPES, UNLIKE, fault_in, operators_in, run_onnx, written
from tflite_files import Model, run_litert

TRIALS = int(os.environ.get("OPFIT_TRIALS", "2"))
SAME, VALID = 0, 1
CASES = [case for case in supported() if case[0].isupper() and not case[1].startswith(FOREIGN_TYPES)]
CASES = [case for case in CASES if case not in UNLIKE]


def check(folder, graph, *samples, flags=()):
    """The model must be written, and be exact on each list of inputs."""
    path = written(folder, model := graph.model.to_bytes(), *flags)
    assert path
    for inputs in samples:
        fault = fault_in(run_onnx(path, inputs), run_litert(model, inputs), 0, 1e-5)
        assert not fault, f"{[x.shape for x in inputs]}: {fault}"
    return path


def normal(*shape):
    return np.float32(np.random.default_rng(0).normal(size=shape))


def size_of(graph, x, rank, axis):
    """A scalar, as Keras reads one from a shape."""
    shape, size = graph.tensor("int32", [rank]), graph.tensor("int32")
    graph.node("SHAPE", [x], [shape], "ShapeOptions", out_type=2)
    bounds = [graph.constant(np.int32([value])) for value in (axis, axis + 1, 1)]
    graph.node("STRIDED_SLICE", [shape, *bounds], [size], "StridedSliceOptions", shrink_axis_mask=1)
    return size


def packed(graph, *sizes):
    """Each is a tensor, or a constant in a list."""
    parts = [graph.constant(np.int32(size[0])) if isinstance(size, list) else size for size in sizes]
    shape = graph.tensor("int32", [len(parts)])
    graph.node("PACK", parts, [shape], "PackOptions", values_count=len(parts))
    return shape


def resized_inputs(case, rng):
    """Makes one size dynamic wherever the inputs have it, and gives inputs with other sizes there."""
    sizes = sorted({size for x in case.inputs for size in x.shape if size < 100})
    if not sizes:
        return []
    old, tensors = rng.choice(sizes), case.graph.flat.tensors
    for index in case.graph.flat.inputs:
        tensors[index].shapeSignature = [-1 if size == old else size for size in tensors[index].shape]
    for index in case.graph.flat.outputs:
        tensors[index].shapeSignature = [-1] * len(tensors[index].shape)
    news = (2 * old + 1, old + 1, 1, 0)
    return [[np.resize(x, [new if size == old else size for size in x.shape]) for x in case.inputs] for new in news]


@pytest.mark.parametrize(("op", "typing"), [c for c in CASES if c[1].startswith(("float32", "int8", "int32", "bool"))])
def test_single_operator_on_other_sizes(tmp_path, op, typing):
    for trial in range(TRIALS):
        seed = zlib.crc32(f"sizes {op} {typing} {trial}".encode())
        case, _ = shaped_case(op, typing, seed, fixed=True)
        if case is None or not (samples := resized_inputs(case, np.random.default_rng(seed))):
            continue
        if not (path := written(tmp_path, model := case.model.to_bytes(), "--opset", ["13", "18"][trial % 2])):
            continue
        for inputs in samples:
            if is_undefined(op, inputs[0]):
                continue
            try:
                expected = isolated(run_litert, model, inputs)
            except BackendError:
                continue
            if not all(np.isfinite(np.float64(np.real(x))).all() for x in [*inputs, *expected]):
                continue
            steps, share = 3 if op == "RESIZE_BILINEAR" else 1, 3e-2 if typing.startswith("float32*int") else 1e-3
            try:
                fault = fault_in(run_onnx(path, inputs), expected, steps, share)
            except Exception as error:
                fault = str(error) or "the shapes differ"
            if fault and is_valid(tmp_path, inputs):
                pytest.fail(f"trial {trial}, {[x.shape for x in inputs]}: {fault}")


def is_undefined(op, x):
    """The mean of nothing, indices into nothing, and pooling without channels, which ONNX Runtime refuses."""
    return x.size == 0 and (op in ("MEAN", "GATHER") or (op.endswith("POOL_2D") and x.shape[3] == 0))


def is_valid(folder, inputs):
    """LiteRT lets some sizes pass that contradict the operator, and reads past its tensors."""
    np.savez(folder / "in.npz", *inputs)
    command = [BINARY, "run", folder / "in.tflite", "--input", folder / "in.npz"]
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.mark.parametrize("op", [op for op, typing in CASES if typing == "float32"])
def test_single_operator_with_computed_parameters(tmp_path, op):
    for trial in range(2 * TRIALS):
        case, expected = shaped_case(op, "float32", zlib.crc32(f"computed {op} {trial}".encode()))
        if case is None or all(x.dtype.kind != "i" for x in case.inputs):
            continue
        for index, array in zip(case.graph.flat.outputs, expected, strict=True):
            case.graph.flat.tensors[index].shapeSignature = [-1] * array.ndim
        if path := written(tmp_path, case.model.to_bytes()):
            assert not (fault := fault_in(run_onnx(path, case.inputs), expected)), f"trial {trial}: {fault}"


@pytest.mark.parametrize(("begin", "end", "step"), [(-3, -9, -1), (2, 2**31 - 1, -1), (9, 0, -2), (-1, -4, -3)])
def test_slicing_backwards(tmp_path, begin, end, step):
    graph = Model().main
    operands = [graph.input("float32", [-1]), *(graph.constant(np.int32([value])) for value in (begin, end, step))]
    graph.node("STRIDED_SLICE", operands, [graph.output("float32", [-1])], "StridedSliceOptions")
    check(tmp_path, graph, *([normal(size)] for size in range(1, 7)))


def test_a_convolution_with_gaps_between_its_windows(tmp_path):
    graph = Model().main
    operands = [graph.input("float32", [1, -1, -1, 2]), graph.constant(normal(2, 1, 3, 2)), graph.constant(normal(2))]
    graph.node("CONV_2D", operands, [graph.output("float32", [1, -1, -1, 2])], "Conv2DOptions", stride_h=2, stride_w=2)
    check(tmp_path, graph, *([normal(1, side, side, 2)] for side in range(1, 7)))


ON_INTEGERS = (
    "ABS|ADD|ADD_N|ARG_MAX|CAST|CUMSUM|DIV|EQUAL|FLOOR_DIV|FLOOR_MOD|GREATER|MAXIMUM|MINIMUM|MUL|NEG|PAD|"
    "REDUCE_MAX|REDUCE_MIN|REDUCE_PROD|SELECT_V2|SIGN|SQUARED_DIFFERENCE|SUB|SUM|TOPK_V2|WHERE"
)


@pytest.mark.parametrize(
    ("op", "typing"), [c for c in supported() if re.fullmatch(f"({ON_INTEGERS}) int(32|64)", " ".join(c))]
)
def test_single_operator_on_large_integers(tmp_path, op, typing):
    for trial in range(2 * TRIALS):
        case, _ = shaped_case(op, typing, seed := zlib.crc32(f"large {op} {typing} {trial}".encode()), fixed=True)
        if case is None or not (path := written(tmp_path, model := case.model.to_bytes())):
            continue
        first, limit = case.inputs[op == "SELECT_V2"], np.iinfo(typing).max
        first[...] = np.random.default_rng(seed).integers(-limit, limit, first.shape)
        for got, want in zip(run_onnx(path, case.inputs), run_litert(model, case.inputs), strict=True):
            np.testing.assert_array_equal(got, want, f"trial {trial}", strict=True)


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_an_integer_mean_is_exact(tmp_path, dtype):
    graph, large = Model().main, np.iinfo(dtype).max // 4
    operands = [graph.input(dtype, [2, -1]), graph.constant(np.int32([1]))]
    graph.node("MEAN", operands, [graph.output(dtype, [2])], "ReducerOptions")
    x = np.array([[large, large - 3, large - 7], [-7, -1, 0]], dtype)
    assert run_onnx(written(tmp_path, graph.model.to_bytes()), [x])[0].tolist() == [large - 4, -2]


def test_floor_div_of_floats_rounds_as_litert_does(tmp_path):
    graph = Model().main
    graph.node("FLOOR_DIV", [graph.input("float32", [3]) for _ in range(2)], [graph.output("float32", [3])])
    check(tmp_path, graph, [np.float32([1, 6, -0.3]), np.float32([0.1, 0.2, 0.1])])


@pytest.mark.parametrize("quant", [None, (0.5, 3)])
@pytest.mark.parametrize("is_constant", [False, True])
def test_a_matrix_product_in_int32(tmp_path, quant, is_constant):
    graph, rng = Model().main, np.random.default_rng(0)
    a, b = (rng.integers(100, 128, (2, 3, 3000), "int8") for _ in range(2))
    operands = [graph.input("int8", a.shape, quant)]
    operands.append(graph.constant(b, quant) if is_constant else graph.input("int8", b.shape, quant))
    graph.node("BATCH_MATMUL", operands, [graph.output("int32", [2, 3, 3])], "BatchMatMulOptions", adj_y=True)
    check(tmp_path, graph, [a] if is_constant else [a, b])


@pytest.mark.parametrize("opset", ["13", "14"])
@pytest.mark.parametrize("form", ["one", "two", "deduced"])
def test_a_computed_shape_may_be_empty(tmp_path, opset, form):
    graph = Model().main
    x = graph.input("float32", [-1, -1, 4])
    rows, columns = size_of(graph, x, 3, 0), size_of(graph, x, 3, 1)
    sizes = {"one": [[2], [3], rows, [2]], "two": [[4], columns, [1], rows], "deduced": [[2], rows, [-1], [1]]}[form]
    graph.node("RESHAPE", [x, packed(graph, *sizes)], [graph.output("float32", [-1] * 4)])
    check(tmp_path, graph, [normal(5, 3, 4)], [normal(0, 3, 4)], flags=["--opset", opset])


@pytest.mark.parametrize(("aligns", "centres"), [(False, False), (False, True), (True, False), (True, True)])
@pytest.mark.parametrize("stored", [[1, -1, -1, 2], [-1, 26, 2, 2], [1, 2, 2, 2]])
def test_nearest_resizing_picks_literts_pixels(tmp_path, stored, aligns, centres):
    graph = Model().main
    operands = [graph.input("float32", stored), graph.constant(np.int32([22, 82]))]  # 41 times 1/41 is under 1
    result = [graph.output("float32", [stored[0], 22, 82, 2])]
    options = {"align_corners": aligns, "half_pixel_centers": centres}
    graph.node("RESIZE_NEAREST_NEIGHBOR", operands, result, "ResizeNearestNeighborOptions", **options)
    check(tmp_path, graph, *([normal(*(side if size == -1 else size for size in stored))] for side in range(1, 50)))


@pytest.mark.parametrize("padding", [SAME, VALID])
@pytest.mark.parametrize(("window", "stride"), [(3, 2), (4, 2), (2, 3), (5, 1), (6, 3)])
@pytest.mark.parametrize("side", [5, -1])
def test_transposed_convolution_with_a_computed_shape(tmp_path, padding, window, stride, side):
    graph, extra = Model().main, max(window - stride, 0) * (padding == VALID)
    x = graph.input("float32", [-1, side, side, 3])

    def enlarged(axis):
        if side != -1:
            return [side * stride + extra]
        product, total = graph.tensor("int32"), graph.tensor("int32")
        graph.node("MUL", [size_of(graph, x, 4, axis), graph.constant(np.int32(stride))], [product], "MulOptions")
        graph.node("ADD", [product, graph.constant(np.int32(extra))], [total], "AddOptions")
        return total

    shape = packed(graph, size_of(graph, x, 4, 0), enlarged(1), enlarged(2), [2])
    operands = [shape, graph.constant(normal(2, window, window, 3)), x, graph.constant(np.float32([1, 2]))]
    result = graph.output("float32", [-1, -1, -1, 2])
    graph.flat.tensors[result].shape = [1, *[abs(side) * stride + extra] * 2, 2]
    options = {"padding": padding, "stride_h": stride, "stride_w": stride}
    graph.node("TRANSPOSE_CONV", operands, [result], "TransposeConvOptions", version=3, **options)
    path = check(tmp_path, graph, [normal(3, 5, 5, 3)], [normal(1, 5, 5, 3) if side == 5 else normal(1, 4, 7, 3)])
    if side == 5:
        assert operators_in(path) == ["Transpose", "ConvTranspose", "Transpose"]
        assert len(onnx.load(path).graph.initializer) == 2
