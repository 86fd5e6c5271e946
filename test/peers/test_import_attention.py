"""Attention, Einsum and the rarer operators, where ONNX's own tests stop: computed operands and dynamic axes."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx.reference import ReferenceEvaluator
from onnx_import import assert_imports, converted, model_of, noise, run_litert, run_onnxruntime

TYPES = {"f4": "float", "i1": "int8", "u1": "uint8", "i4": "int32", "i8": "int64", "b1": "bool"}
SIZES = [{"B": 2, "S": 3, "P": 4, "T": 7}, {"B": 1, "S": 1, "P": 5, "T": 6}, {"B": 3, "S": 5, "P": 1, "T": 6}]
ANGLES = {"cos": np.cos(noise(16, 8)), "sin": np.sin(noise(16, 8))}
both_ways = pytest.mark.parametrize("is_dynamic", [False, True], ids=["fixed", "dynamic"])


def by_onnx(model, feed):
    return ReferenceEvaluator(model).run(None, feed)


def check(folder, node, inputs, is_dynamic, opset=21, reference=run_onnxruntime, sizes=SIZES, **constants):
    """An input is its axes, such as "B,S,8", or those and a function from its shape and the sizes to its values."""
    inputs = {name: (spec, None) if isinstance(spec, str) else spec for name, spec in inputs.items()}

    def array(seed, axes, make, size):
        shape = [size.get(axis) or int(axis) for axis in axes.split(",") if axis]
        return np.asarray(make(shape, size) if make else noise(*shape, seed=seed))

    feeds = [{name: array(i, *spec, size) for i, (name, spec) in enumerate(inputs.items())} for size in sizes]
    ports = []
    for name, a in feeds[0].items():
        axes = inputs[name][0] if is_dynamic else ",".join(map(str, a.shape))
        ports.append(f"{TYPES[a.dtype.str[1:]]}{f'[{axes}]' if axes else ''} {name}")
    outputs = node.splitlines()[-1].split("=")[0]
    model = model_of(f"g ({', '.join(ports)}) => ({outputs}) {{ {node} }}", opset, **constants)
    assert_imports(folder, model, *(feeds if is_dynamic else feeds[:1]), reference=reference)


def integers(low, high, dtype="i4"):
    """A bound may be the name of a size."""
    return lambda shape, size: np.random.default_rng(1).integers(size.get(low, low), size.get(high, high), shape, dtype)


def flags(shape, _):
    return noise(*shape, seed=9) > 0


def infinities(shape, size):
    return np.where(flags(shape, size), noise(*shape), -np.inf).astype("f4")


def lowest_at_start(shape, _):
    """As Transformers masks left padding."""
    return np.broadcast_to(np.where(np.arange(shape[-1]) < 2, np.finfo("f4").min, 0), shape).astype("f4")


HEADS = {"q": "B,4,S,8", "k": "B,2,S,8", "v": "B,2,S,6"}
PAST = {"pk": "B,2,P,8", "pv": "B,2,P,6"}
CACHE = {"q": "B,4,S,8", "k": "B,2,T,8", "v": "B,2,T,6"}
STANDARD = [
    ("y = Attention<is_causal=1>(q, k, v)", HEADS),
    ("y = Attention<is_causal=1>(q, k, v, m)", HEADS | {"m": ("B,1,S,S", lowest_at_start)}),
    ("y = Attention<softcap=2.0>(q, k, v, m)", HEADS | {"m": ("B,1,S,S", flags)}),
    ("y, a, b = Attention<is_causal=1>(q, k, v, m, pk, pv)", HEADS | PAST | {"m": ("S,T", infinities)}),
    ("y = Attention<left_window_size=1, right_window_size=2>(q, k, v, , pk, pv)", HEADS | PAST),
    ("y = Attention<is_causal=1>(q, k, v, m, , , n)", CACHE | {"m": "S,P", "n": ("B", integers(0, "P", "i8"))}),
    ("y = Attention<q_num_heads=4, kv_num_heads=1>(q, k, v)", {"q": "B,S,16", "k": "B,T,4", "v": "B,T,5"}),
    ("y = RotaryEmbedding(x, cos, sin, p)", {"x": "B,2,S,16", "p": ("B,S", integers(0, 16, "i8"))}),
    (
        "y = RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=4>(x, c, s)",
        {"x": "B,S,12", "c": "B,S,2", "s": "B,S,2"},
    ),
    ("y = TensorScatter(c, u)", {"c": "B,2,T,3", "u": "B,2,S,3"}),
    ("y = TensorScatter(c, u, i)", {"c": "1,2,T,3", "u": "1,2,S,3", "i": ("1", integers(1, 2, "i8"))}),
    ('y = TensorScatter<mode="circular">(c, u, i)', {"c": "B,T,3", "u": "B,S,3", "i": ("B", integers(0, 20, "i8"))}),
    ("y = Det(x)", {"x": "B,S,5,5"}),
    ("y = LogCumSumExp<axis=1>(x)", {"x": ("B,11,S", lambda shape, size: 100 * infinities(shape, size))}),
    ('y, s = CausalConvWithState<dilation=2, activation="silu">(x, w)', {"x": "B,3,S", "w": "3,1,3"}),
    ("y = GroupedMatMul(x, w, i, b)", {"x": "S,4", "w": "8,4,5", "i": ("S,2", integers(0, 8, "i8")), "b": "8,5"}),
    (
        "y, s = LinearAttention<q_num_heads=4, kv_num_heads=2>(q, k, v, , d, r)",
        {"q": "B,3,8", "k": "B,3,4", "v": "B,3,6", "d": "B,3,2", "r": "B,3,1"},
    ),
    (
        "y, p = SoftmaxCrossEntropyLoss<ignore_index=-1>(x, t, w)",
        {"x": "B,4,T", "t": ("B,T", integers(-1, 4, "i8")), "w": ("4", lambda shape, _: 1 + noise(*shape) ** 2)},
    ),
]


@both_ways
@pytest.mark.parametrize(("node", "inputs"), STANDARD, ids=[node for node, _ in STANDARD])
def test_standard_operators(tmp_path, node, inputs, is_dynamic):
    check(tmp_path, node, inputs, is_dynamic, 29, by_onnx, **(ANGLES if "cos" in node else {}))


def size_of(name, dtype="i4", less=0):
    return lambda shape, size: np.full(shape, size[name] - less, dtype)


def kept(shape, size):
    return (flags(shape, size) | (np.arange(shape[-1]) == 0)).astype("i4")


TOKENS = {"x": "B,S,8"}
QKV = {"q": "B,S,8", "k": "B,S,8", "v": "B,S,8"}
GROUPS = {"q": "B,S,64", "k": "B,S,32", "v": "B,S,32"}
STEP = {"pk": "B,2,P,16", "pv": "B,2,P,16", "n": ("B", size_of("T", less=1)), "t": ("", size_of("T"))}
PROMPT = {"n": ("B", size_of("S", less=1)), "t": ("", size_of("S"))}
BUFFER = {
    "pk": ("B,2,12,16", lambda shape, size: noise(*shape) * (np.arange(12) < size["P"])[:, None]),
    "pv": ("B,2,12,16", lambda shape, size: noise(*shape, seed=1) * (np.arange(12) < size["P"])[:, None]),
}
POSITIONS = {"p": ("B,S", integers(0, 9, "i8"))}
GQA = "GroupQueryAttention<num_heads=4, kv_num_heads=2"
FUSED = [
    ("y = Attention<num_heads=2>(x, w, b, m)", TOKENS | {"m": ("B,S", kept)}),
    ("y = Attention<num_heads=2>(x, w, b, m)", TOKENS | {"m": ("B", integers(1, 4))}),
    ("y = Attention<num_heads=2>(x, w, b, m)", {"x": "2,T,8", "m": ("4", lambda *_: np.int32([5, 4, 1, 2]))}),
    ("y = Attention<num_heads=2, qkv_hidden_sizes=[6,6,12], scale=0.3>(x, w, b, , , a)", TOKENS | {"a": "1,2,S,S"}),
    (
        "y, s = Attention<num_heads=2, unidirectional=1>(x, w, b, m, p)",
        TOKENS | {"m": ("B,T", kept), "p": "2,B,2,P,4"},
    ),
    ("y = MultiHeadAttention<num_heads=2>(q, k, v, b, m)", QKV | {"m": ("B,S,S", kept)}),
    ("y = MultiHeadAttention<num_heads=2>(q, k, v, b)", {"q": "B,S,8", "k": "B,2,T,4", "v": "B,2,T,4"}),
    ("y = MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v)", {"q": "B,S,8", "k": "B,T,8", "v": "B,T,8"}),
    (
        "y, c, d = MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, v, , , a, pk, pv)",
        QKV | {"a": "B,1,S,T", "pk": "B,2,P,4", "pv": "B,2,P,4"},
    ),
    (f"y, c, d = {GQA}, do_rotary=1>(q, k, v, pk, pv, n, t, cos, sin)", GROUPS | STEP),
    (f"y, c, d = {GQA}, local_window_size=3, softcap=2.0>(q, k, v, pk, pv, n, t)", GROUPS | STEP | BUFFER),
    (f"y, c, d = {GQA}, smooth_softmax=1>(q, , , , , n, t)", {"q": "B,S,128"} | PROMPT),
    (f"y, c, d = {GQA}, do_rotary=1>(q, k, v, , , n, t, cos, sin, p)", GROUPS | PROMPT | POSITIONS),
    (
        f"y, c, d = {GQA}, do_rotary=1, rotary_interleaved=1>(q, k, v, pk, pv, n, t, cos, sin, p, a, s)",
        GROUPS | STEP | POSITIONS | {"a": "B,1,S,T", "s": "4"},
    ),
    ("y = RotaryEmbedding(x, p, cos, sin)", {"x": "B,S,32"} | POSITIONS),
    ("y = RotaryEmbedding<interleaved=1>(x, p, cos, sin)", {"x": "B,2,S,16", "p": ("1", size_of("P", "i8"))}),
    (
        "y, n, s = EmbedLayerNormalization(i, j, e, cos, sin, g, h, m)",
        {"i": ("B,S", integers(0, 9)), "j": ("B,S", integers(0, 2)), "m": ("B,S", kept)}
        | {"e": "9,8", "g": "8", "h": "8"},
    ),
]


@both_ways
@pytest.mark.parametrize(("node", "inputs"), FUSED, ids=[node for node, _ in FUSED])
def test_fused_operators(tmp_path, node, inputs, is_dynamic):
    # ONNX Runtime takes several new tokens after a past only for a batch of one.
    sizes = [size | {"B": 1 if size["S"] > 1 else 2} for size in SIZES] if GQA in node and "pk" in inputs else SIZES
    constants = ANGLES | {"w": noise(8, 24) / 3, "b": noise(24, seed=1)}
    check(tmp_path, node.replace(" = ", " = com.microsoft."), inputs, is_dynamic, sizes=sizes, **constants)


def test_grouped_query_attention_with_samples_of_different_lengths(tmp_path):
    node = f"y, c, d = com.microsoft.{GQA}, do_rotary=1>(q, k, v, pk, pv, n, t, cos, sin)"
    inputs = GROUPS | STEP | {"n": ("B", lambda *_: np.int32([5, 2, 3]))}
    check(tmp_path, node, inputs, True, sizes=[{"B": 3, "S": 1, "P": 5, "T": 6}], **ANGLES)


@pytest.mark.parametrize(
    ("fused", "plain"),
    [
        ("BiasAdd(x, g, x)", "a = Add(x, g) y = Add(a, x)"),
        ("BiasSplitGelu(x, g)", "a = Add(x, g) b, c = Split<axis=-1, num_outputs=2>(a) d = Gelu(c) y = Mul(b, d)"),
        (
            "GroupNorm<groups=2, activation=1, channels_last=0>(x, g, h)",
            "a = GroupNormalization<num_groups=2>(x, g, h) b = Sigmoid(a) y = Mul(a, b)",
        ),
        (
            "SkipGroupNorm<groups=2, activation=0>(x, g, h, x, h)",
            "a = Sum(x, x, h) b = Transpose<perm=[0,3,1,2]>(a) c = GroupNormalization<num_groups=2>(b, g, h) "
            "y = Transpose<perm=[0,2,3,1]>(c)",
        ),
    ],
)
def test_fused_operators_that_have_no_cpu_kernel(tmp_path, fused, plain):
    constants = {"g": noise(6, seed=1), "h": noise(6, seed=2)}
    unfused = model_of(f"g (float[B,6,S,6] x) => (y) {{ {plain} }}", **constants)
    node, inputs = f"y = com.microsoft.{fused}", {"x": "B,6,S,6"}
    check(tmp_path, node, inputs, True, reference=lambda _, feed: run_onnxruntime(unfused, feed), **constants)


@both_ways
@pytest.mark.parametrize(
    ("equation", "operands"),
    [
        ("bhqd,bhkd->bhqk", "B,2,S,4 B,2,T,4"),
        ("...ij, ...jk", "B,1,S,T 3,T,2"),
        ("abcij,abcjk->kcbai", "B,2,S,3,4 B,2,S,4,2"),
        ("ij,jk,kl->li", "S,T T,P P,2"),
        ("ibi,bj->ji", "3,B,3 B,S"),
        ("bA,c", "S,2 T"),
        ("ij,ij->", "S,1 S,4"),
        ("iii,->i", "3,3,3 ,"),
    ],
)
def test_einsum(tmp_path, equation, operands, is_dynamic):
    inputs = {f"x{i}": axes.strip(",") for i, axes in enumerate(operands.split())}
    node = f'y = Einsum<equation="{equation}">({", ".join(inputs)})'
    check(tmp_path, node, inputs, is_dynamic, reference=lambda _, feed: [np.einsum(equation, *feed.values())])


def test_einsum_with_a_constant_is_fully_connected(tmp_path):
    check(tmp_path, 'y = Einsum<equation="hdn,bshd->bsn">(w, x)', {"x": "B,S,2,4"}, True, w=noise(2, 4, 5))
    interpreter = Interpreter(str(tmp_path / "model.tflite"))
    assert "FULLY_CONNECTED" in {op["op_name"] for op in interpreter._get_ops_details()}


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8"])
def test_bitwise_operators_over_the_whole_range(tmp_path, dtype):
    info, name = np.iinfo(dtype), TYPES[dtype]
    values = np.random.default_rng(0).integers(info.min, info.max, 12, dtype, endpoint=True)
    a = np.concatenate([values, np.array([info.min, info.max, 0, 1], dtype)])
    places = np.array([0, 1, 5, info.bits - 2, info.bits - 1, info.bits, info.max, info.min], dtype)
    model = model_of(
        f"""g ({name}[16,1] a, {name}[16] b, {name}[8] n) => (c, d, e, f, l, r) {{
            c = BitwiseAnd(a, b) d = BitwiseOr(a, b) e = BitwiseXor(a, b) f = BitwiseNot(a)
            l = BitShift<direction="LEFT">(a, n) r = BitShift<direction="RIGHT">(a, n) }}""",
        28,
    )
    feed = {"a": a[:, None], "b": a[::-1].copy(), "n": places}
    done, path = converted(tmp_path, model)
    assert done.returncode == 0, done.stderr
    for got, want in zip(run_litert(path, feed), by_onnx(model, feed), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        ('Einsum<equation="ab">(x)', "does not suit"),
        ('Einsum<equation="abc->ad">(x)', "new or repeated label"),
        ('Einsum<equation="a.c">(x)', "has the term"),
        ('Einsum<equation="abc,acb->a">(x, x)', "axes with one label"),
        ("Attention<q_num_heads=0, kv_num_heads=2>(x, x, x)", "0 heads"),
        ("Attention<q_num_heads=2, kv_num_heads=2, qk_matmul_output_mode=4>(x, x, x)", "qk_matmul_output_mode"),
        ("com.microsoft.MultiHeadAttention<num_heads=2>(x, x, x, , , , , , x)", "input 8"),
        ("BitCast<to=10>(x)", "cannot read the bits"),
        ("Det(x)", "square"),
    ],
)
def test_refusals(tmp_path, node, cause):
    done, _ = converted(tmp_path, model_of(f"g (float[2,3,8] x) => (y) {{ y = {node} }}", 26))
    assert done.returncode == 1
    assert cause in done.stderr
