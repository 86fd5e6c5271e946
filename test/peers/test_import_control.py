"""Imported branches, loops, sequences and recurrent layers."""

import subprocess

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from onnx_import import assert_imports, assert_same, converted, model_of, noise, run_litert
from support import BINARY

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
INTEGERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "most": 2**63 - 1, "axis0": [0], "axis1": [1]}


def layer(kind, attributes, shape, given=""):
    """A model with 3 channels and 4 hidden units. `given` has L for lengths, S for states and P for peepholes."""
    ways, rows = 2 if "bidirectional" in attributes else 1, 4 * GATES[kind]
    states = "hc" if kind == "LSTM" else "h"
    ports = [f"float[{shape},3] x", *["int32[L] lengths"] * ("L" in given)]
    ports += [f"float[{ways},S,4] {name}" for name in states if "S" in given]
    inputs = ["x", "w", "r", "b", "lengths" * ("L" in given), *(name * ("S" in given) for name in states)]
    inputs = ",".join(f'"{name}"' for name in inputs + ["p"] * ("P" in given))
    outputs = ",".join(["y", *(f"last_{name}" for name in states)])
    text = f"g ({','.join(ports)}) => ({outputs}) {{ {outputs} = {kind}<hidden_size=4 {attributes}>({inputs}) }}"
    weights = {"w": (rows, 3), "r": (rows, 4), "b": (2 * rows,), "p": (12,)}
    model = model_of(text, **{k: noise(ways, *v, seed=ord(k)) / 2 for k, v in weights.items()})

    def feed(time, batch):
        values = {"x": noise(time, batch, 3), "lengths": np.int32([time // 2, time, 0][:batch])}
        values |= {name: noise(ways, batch, 4, seed=ord(name)) for name in states}
        return {port.name: values[port.name] for port in model.graph.input}

    return model, feed


BOTH = ', direction="bidirectional"'
LAYERS = [
    ("RNN", "", ""),
    ("RNN", BOTH + ', activations=["Relu","Softsign"], clip=0.8', "LS"),
    ("GRU", ', direction="reverse"', "S"),
    ("GRU", BOTH + ", linear_before_reset=1, clip=0.7", "LS"),
    ("GRU", ', activations=["HardSigmoid","ScaledTanh"], activation_alpha=[0.3,0.9], activation_beta=[0.4,1.2]', ""),
    ("LSTM", BOTH + ", clip=0.6", "LSP"),
    ("LSTM", ', input_forget=1, activations=["Sigmoid","Elu","LeakyRelu"], activation_alpha=[0.5,0.2]', "S"),
]


@pytest.mark.parametrize(("kind", "attributes", "given"), LAYERS)
@pytest.mark.parametrize(
    ("shape", "sizes"), [("1,2", [(1, 2)]), ("5,3", [(5, 3)]), ("T,N", [(6, 3), (1, 2), (70, 2), (32, 1)])]
)
def test_recurrent_layers(tmp_path, kind, attributes, given, shape, sizes):
    model, feed = layer(kind, attributes, shape, given)
    assert_imports(tmp_path, model, *(feed(*size) for size in sizes), tolerance=1e-4)


def test_batch_first_layer(tmp_path):
    model, feed = layer("LSTM", ", layout=1", "2,5")
    assert_imports(tmp_path, model, feed(2, 5), reference=lambda m, values: ReferenceEvaluator(m).run(None, values))


@pytest.mark.parametrize("time", [7, 131])
@pytest.mark.parametrize("target", ["xnnpack", "tflite-micro", "onert"])
def test_layers_fit_targets(tmp_path, target, time):
    model, feed = layer("RNN", BOTH, f"{time},1")
    assert_imports(tmp_path, model, feed(time, 1), flags=["--target", target, "--strict"], tolerance=1e-4)


def test_unrolled_stack_is_not_copied(tmp_path):
    model, feed = layer("RNN", "", "4,1")
    path = assert_imports(tmp_path, model, feed(4, 1), flags=["--target", "xnnpack", "--strict"])
    listing = subprocess.run([BINARY, "inspect", path], capture_output=True, text=True, check=True).stdout
    assert " 1 x CONCATENATION" in listing


def branches(taken, other, outputs="r"):
    return f"If<then_branch=a () => ({outputs}) {{ {taken} }}, else_branch=b () => ({outputs}) {{ {other} }}>"


def loop(state, outputs, body):
    return f"Loop<body=b (int64 i, bool c, {state}) => (bool d, {outputs}) {{ {body} }}>"


GOES_ON = "d = Identity(c) "
CONTROL = {
    "branches of different sizes": "y, z = "
    + branches(
        "r = Concat<axis=0>(x, x) s = Identity(r)", "r = Identity(x) s = Constant<value=float[1,1] {2}>()", "r,s"
    )
    + "(p)",
    "nested branches": "y = "
    + branches("t = Neg(x) r = " + branches("q = Mul(t, x)", "q = Abs(t)", "q") + "(p)", "r = Exp(x)")
    + "(p) z = Shape(y)",
    "branches with sequences": "q = "
    + branches("t = Neg(x) r = SequenceConstruct(x, t)", "r = SequenceConstruct(x, x)")
    + "(p) y = SequenceAt(q, one) z = ConcatFromSequence<axis=1>(q)",
    "computed count": "y, z = "
    + loop("s", "t, u", GOES_ON + "f = Cast<to=1>(i) t = Add(s, f) u = Mul(s, x)")
    + '(n, "", x)',
    "computed condition": "y, z = "
    + loop("s", "t, u", "d = Less(i, n) t = Add(s, x) u = Identity(s)")
    + "(most, yes, x)",
    "swapped state": "w = Neg(x) y, z = "
    + loop("s, v", "t, u", GOES_ON + "t = Identity(v) u = Identity(s)")
    + "(n, p, x, w)",
    "constant start": "y, z = " + loop("s", "t, u", GOES_ON + "t = Add(s, s) u = Neg(s)") + "(three, yes, one)",
    "growing state": "y, z = "
    + loop("s, k", "t, u", GOES_ON + "t = Concat<axis=0>(s, x) e = Size(s) u = Add(k, e)")
    + "(n, yes, x, zero)",
    "growing sequence": "e = SequenceEmpty() q = "
    + loop("s", "t", GOES_ON + "f = Cast<to=1>(i) v = Mul(x, f) t = SequenceInsert(s, v, zero)")
    + "(three, yes, e) y = ConcatFromSequence<axis=-1, new_axis=1>(q) z = SequenceLength(q)",
    "scan": "w = ReduceSum<keepdims=0>(x, axis0) y, z = Scan<num_scan_inputs=1, scan_input_directions=[1],"
    "scan_output_directions=[1], scan_output_axes=[-1], body=b (s, v) => (t, u) { t = Sub(v, s) u = Mul(t, v) }>(w, x)",
    "state that starts empty": "e = Slice(x, axis0, axis0) y, z = "
    + loop("s", "t, u", GOES_ON + "v = Slice(x, axis0, axis1) t = Concat<axis=0>(s, v) u = Neg(v)")
    + "(n, yes, e)",
    "rows of a computed shape": "y, z = "
    + loop(
        "s", "t, u", GOES_ON + "k = Mod(i, two) a = Unsqueeze(k, axis0) e = Add(a, one) u = Slice(x, a, e) t = Neg(s)"
    )
    + "(n, yes, x)",
    "sequences": "a = SplitToSequence<axis=1, keepdims=0>(x) o = Optional(a) b = OptionalGetElement(o)"
    "e = SequenceMap<body=m (float[R] v, float[R,3] k) => (float[R] r) { r = Mul(v, v) }>(b, x)"
    "f = SequenceErase(e, zero) y = ConcatFromSequence<axis=0>(f) z = OptionalHasElement(o)",
}


def control_model(body, rows=2):
    text = f"g (float[{rows},3] x, bool p, int64 n) => (y, z) {{ {body} }}"
    return model_of(text, yes=True, **{name: np.int64(value) for name, value in INTEGERS.items()})


def control_feed(rows, truth, count):
    return {"x": noise(rows, 3), "p": np.array(truth), "n": np.array(count)}


@pytest.mark.parametrize("name", CONTROL)
@pytest.mark.parametrize("rows", [2, "N"])
def test_control_flow(tmp_path, name, rows):
    cases = [(2, True, 3), (2, False, 1), (2 if rows == 2 else 5, True, 41)]
    assert_imports(tmp_path, control_model(CONTROL[name], rows), *(control_feed(*case) for case in cases))


def test_loop_that_never_runs(tmp_path):
    body = loop("s", "t, u", GOES_ON + "t = Neg(s) u = Neg(s)")
    model = control_model(f"y, w = {body}(n, yes, x) e, v = {body}(n, p, x) a = Size(w) b = Size(v) z = Add(a, b)")
    assert_imports(tmp_path, model, control_feed(2, True, 0), control_feed(2, False, 2), control_feed(2, True, -1))


def test_long_reversal_fits_xnnpack(tmp_path):
    model = model_of('g (float[2,200] x) => (y) { y = Pad<mode="reflect">(x, p) }', p=np.int64([0, 128, 0, 96]))
    assert_imports(tmp_path, model, {"x": noise(2, 200)}, flags=["--target", "xnnpack", "--strict"])


def test_invalid_branch_fails_when_taken(tmp_path):
    model = control_model("y = " + branches("r = Neg(x)", "r = Squeeze(x, axis1)") + "(p) z = Neg(n)")
    done, path = converted(tmp_path, model)
    assert done.returncode == 0, done.stderr
    assert_same(run_litert(path, control_feed(2, True, 1))[:1], [-noise(2, 3)])
    with pytest.raises(RuntimeError, match="gather index out of bounds"):
        run_litert(path, control_feed(2, False, 1))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("y = " + branches("r = Neg(x)", "r = Unheard(x)") + "(p)", "Unheard"),
        ("y = " + branches("r = Neg(x)", "r = Neg<unheard=1>(x)") + "(p)", "unheard"),
        ("y = " + branches("r = Neg(x)", "r = Unsqueeze(x, axis0)") + "(p)", "one type and rank"),
        ("e = SequenceEmpty() y = " + loop("s", "t", GOES_ON + "t = SequenceInsert(s, x)") + "(n, p, e)", "constant"),
        ("y = " + loop("s", "t", "d = Less(i, n) t = Neg(s)") + '(three, "", x)', "runtimes disagree"),
    ],
)
def test_refusals(tmp_path, body, cause):
    done, _ = converted(tmp_path, control_model(body + " z = Neg(n)"))
    assert done.returncode == 1
    assert cause in done.stderr
