"""Quantised ONNX models stay quantised, and give ONNX Runtime's results."""

import numpy as np
import onnx
import pytest
from onnx_import import assert_imports, converted, model_of, noise, operators
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")
INT8, UINT8 = QuantType.QInt8, QuantType.QUInt8


def integers(dtype, *shape, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def network():
    return model_of(
        """g (float[N,4,12,12] x) => (float[N,5] y) {
          a = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w, bias)
          b = Relu(a)
          c = Conv<pads=[1,1,1,1], group=8>(b, depthwise)
          d = Add(b, c)
          gate = Sigmoid(d)
          e = Mul(d, gate)
          f = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1], strides=[2,2]>(e)
          g = AveragePool<kernel_shape=[2,2], strides=[2,2]>(c)
          h = Concat<axis=1>(f, g)
          i = LeakyRelu<alpha=0.3>(h)
          j = GlobalAveragePool(i)
          k = Reshape(j, rows)
          l = Gemm<transB=1>(k, dense, bias)
          m = MatMul(l, last)
          y = Add(m, offset)
        }""",
        opset=17,
        w=noise(8, 4, 3, 3) / 6,
        bias=noise(8, seed=1) / 4,
        depthwise=noise(8, 1, 3, 3, seed=2) / 3,
        rows=np.array([-1, 16]),
        dense=noise(8, 16, seed=3),
        last=noise(8, 5, seed=4),
        offset=noise(5, seed=5),
    )


FEEDS = [{"x": noise(batch, 4, 12, 12, seed=batch)} for batch in (1, 3)]


class Samples(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = iter([{"x": row[None]} for feed in FEEDS for row in feed["x"]])

    def get_next(self):
        return next(self.feeds, None)


@pytest.mark.parametrize("form", [QuantFormat.QDQ, QuantFormat.QOperator])
@pytest.mark.parametrize(
    ("activations", "weights", "per_channel"), [(INT8, INT8, True), (UINT8, INT8, True), (UINT8, UINT8, False)]
)
def test_static_models_stay_in_integers(tmp_path, form, activations, weights, per_channel):
    options = {"activation_type": activations, "weight_type": weights, "per_channel": per_channel}
    quantization.quantize_static(network(), tmp_path / "q.onnx", Samples(), form, **options)
    # A few steps of the output, since the kernels round differently.
    found = operators(assert_imports(tmp_path, onnx.load(tmp_path / "q.onnx"), *FEEDS, tolerance=0.04))
    assert [name for name, types in found if "float32" in types and name != "TRANSPOSE"] == ["QUANTIZE"]
    assert [name for name, _ in found].count("TRANSPOSE") == 1


@pytest.mark.parametrize(("weights", "per_channel"), [(INT8, False), (INT8, True), (UINT8, False)])
def test_dynamic_models_become_dynamic_range_layers(tmp_path, weights, per_channel):
    quantization.quantize_dynamic(network(), tmp_path / "q.onnx", weight_type=weights, per_channel=per_channel)
    found = operators(assert_imports(tmp_path, onnx.load(tmp_path / "q.onnx"), *FEEDS, tolerance=0.03))
    assert not {"CAST", "ROUND"} & {name for name, _ in found}
    if weights == INT8:
        assert {types[1] for name, types in found if name in ("CONV_2D", "FULLY_CONNECTED")} == {"int8"}


@pytest.mark.parametrize("depth", [7, 1000, 5000])
def test_integer_products_are_exact(tmp_path, depth):
    text = f"g (uint8[N,{depth}] x) => (int32[N,3] y) {{ y = MatMulInteger(x, w, zero, zeros) }}"
    model = model_of(text, w=integers("u1", depth, 3) | 128, zero=np.uint8(3), zeros=np.array([0, 1, 2], "u1"))
    assert_imports(tmp_path, model, {"x": integers("u1", 2, depth, seed=1) | 128})


@pytest.mark.parametrize(
    "body",
    [
        "y = Cast<to=1>(q)",
        "r = Add(q, q) y = DequantizeLinear(r, s, z)",
        "r = Pad(q, pads) y = DequantizeLinear(r, s, z)",
        "r = Pad(q, pads, z) y = DequantizeLinear(r, other, z)",
        "p = QuantizeLinear(x, other) r = Concat<axis=1>(q, p) y = DequantizeLinear(r, s, z)",
        "r = QuantizeLinear(x, scales, zeros) y = DequantizeLinear(r, scales, zeros)",
        "c = Less(x, s) r = com.microsoft.QLinearWhere(c, q, s, z, q, other, z, s, z) y = Cast<to=1>(r)",
    ],
)
def test_plain_operators_see_the_stored_integers(tmp_path, body):
    model = model_of(
        f"g (float[N,3] x) => (y) {{ q = QuantizeLinear(x, s, z) {body} }}",
        s=np.float32(0.02),
        other=np.float32(0.06),
        z=np.uint8(100),
        pads=np.array([0, 1, 0, 2]),
        scales=np.array([0.1, 0.2, 0.3], "f4"),
        zeros=np.array([1, -2, 3], "i1"),
    )
    assert_imports(tmp_path, model, {"x": noise(4, 3)}, {"x": noise(1, 3)})


def test_integer_ports_keep_their_type(tmp_path):
    text = "g (uint8[2,3] x) => (uint8[2,3] y) { y = com.microsoft.QLinearAdd(x, s, z, c, s, z, s, z) }"
    model = model_of(text, s=np.float32(0.5), z=np.uint8(100), c=integers("u1", 3))
    found = operators(assert_imports(tmp_path, model, {"x": integers("u1", 2, 3, seed=1)}))
    assert "CAST" not in [name for name, _ in found]


def test_an_embedding_table_stays_quantized(tmp_path):
    text = "g (int32[2,N] x) => (y) { rows = Gather(table, x) y = DequantizeLinear(rows, s, z) }"
    model = model_of(text, table=integers("u1", 9, 4), s=np.float32(0.1), z=np.uint8(7))
    found = operators(assert_imports(tmp_path, model, {"x": np.array([[0, 8, -1], [3, 3, 1]], "i4")}))
    assert "CAST" not in [name for name, _ in found]


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_dynamically_quantized_lstm(tmp_path, per_channel):
    text = 'g (float[5,2,6] x) => (float[5,2,2,4] y) { y = LSTM<hidden_size=4, direction="bidirectional">(x, w, r) }'
    model = model_of(text, opset=17, w=noise(2, 16, 6) / 3, r=noise(2, 16, 4, seed=1) / 3)
    quantization.quantize_dynamic(model, tmp_path / "q.onnx", per_channel=per_channel, reduce_range=True)
    model = onnx.load(tmp_path / "q.onnx")
    assert [node.op_type for node in model.graph.node] == ["DynamicQuantizeLSTM"]
    assert_imports(tmp_path, model, {"x": noise(5, 2, 6)}, tolerance=0.02)


def test_four_bits_saturate(tmp_path):
    model = model_of(
        "g (float[9] x) => (y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }", s=np.float32(0.1)
    )
    model.graph.initializer.append(onnx.helper.make_tensor("z", onnx.TensorProto.INT4, [], [1]))
    assert_imports(tmp_path, model, {"x": noise(9)})


@pytest.mark.parametrize("zeros", ["", ", zeros"])
def test_blocks_of_four_bits(tmp_path, zeros):
    call = f"com.microsoft.MatMulNBits<K=40, N=5, bits=4, block_size=16>(x, w, scales{zeros})"
    constants = {"w": integers("u1", 5, 3, 8), "scales": noise(15), "zeros": integers("u1", 10)}
    assert_imports(tmp_path, model_of(f"g (float[2,40] x) => (y) {{ y = {call} }}", **constants), {"x": noise(2, 40)})


def test_fused_dynamic_product(tmp_path):
    text = "g (float[2,6,40] x) => (y) { y = com.microsoft.DynamicQuantizeMatMul(x, w, scales) }"
    model = model_of(text, w=integers("i1", 40, 5) // 2, scales=np.abs(noise(5)))
    path = assert_imports(tmp_path, model, {"x": noise(2, 6, 40)}, tolerance=0.02)
    assert [types[1] for name, types in operators(path) if name in LAYERS] == ["int8"]


def test_scales_that_do_not_fit_are_refused(tmp_path):
    model = model_of("g (int8[2,3] x) => (y) { y = DequantizeLinear(x, s) }", s=np.ones(4, "f4"))
    done, _ = converted(tmp_path, model)
    assert done.returncode == 1 and "DequantizeLinear" in done.stderr
