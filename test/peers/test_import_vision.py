"""Imports of image, detection and signal operators, with computed operands and dynamic axes."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from onnx_import import assert_imports, converted, model_of, noise

MAPPINGS = ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"]
METHODS = ['mode="linear"', 'mode="cubic"', 'nearest_mode="floor"', 'nearest_mode="round_prefer_floor"']


def operators_in(path):
    return {op["op_name"] for op in Interpreter(str(path))._get_ops_details()}


def with_each(inputs, nodes, opset=21, **constants):
    """One output for each of the nodes, so that one conversion serves them all."""
    outputs = ", ".join(f"y{i}" for i in range(len(nodes)))
    body = "\n".join(f"y{i} = {node}" for i, node in enumerate(nodes))
    return model_of(f"g ({inputs}) => ({outputs}) {{ {body} }}", opset, **constants)


def resizes(operands, methods=METHODS):
    return [f'Resize<{m}, coordinate_transformation_mode="{c}">({operands})' for m in methods for c in MAPPINGS]


def images(*shapes):
    return [{"x": noise(*shape)} for shape in shapes]


@pytest.mark.parametrize("size", [(12, 246), (3, 3), (1, 7), (20, 14), (5, 6)])
def test_resize_to_fixed_sizes(tmp_path, size):
    methods = [*METHODS, 'nearest_mode="ceil"', 'nearest_mode="round_prefer_ceil"']
    model = with_each("float[2,3,6,6] x", resizes("x,,,s", methods), s=[2, 3, *size])
    assert_imports(tmp_path, model, *images((2, 3, 6, 6)))


@pytest.mark.parametrize("scales", [(2, 2), (3, 41), (1.5, 2.7)])
def test_resize_scales_dynamic_axes(tmp_path, scales):
    model = with_each("float[N,2,H,W] x", resizes("x,,s"), s=np.array([1, 1, *scales], "f4"))
    assert_imports(tmp_path, model, *images((1, 2, 4, 10), (2, 2, 7, 3), (1, 2, 1, 1)))


def test_resize_to_computed_sizes(tmp_path):
    nodes = resizes("x,,,s", [*METHODS, 'mode="linear", antialias=1'])
    feeds = [{"x": noise(1, 2, 6, 14), "s": np.array([1, 2, *size])} for size in ((9, 46), (1, 3), (4, 1))]
    assert_imports(tmp_path, with_each("float[1,2,H,W] x, int64[4] s", nodes), *feeds)


@pytest.mark.parametrize(
    ("shape", "scales"),
    [((2, 3, 5), (1, 1, 2)), ((1, 2, 3, 4, 5), (1, 1, 2, 1.5, 0.6)), ((1, 4, 5, 3), (1, 2, 3, 1)), ((4, 5), (2, 0.5))],
)
@pytest.mark.parametrize(("opset", "op"), [(10, "Resize"), (13, "Resize"), (9, "Upsample")])
def test_resize_of_other_ranks_and_opsets(tmp_path, shape, scales, opset, op):
    nodes = [f'{op}<mode="{mode}">(x,{"," * (opset > 10)}s)' for mode in ("nearest", "linear")]
    scales = np.maximum(scales, op == "Upsample").astype("f4")
    assert_imports(tmp_path, with_each(f"float{list(shape)} x", nodes, opset, s=scales), *images(shape))


@pytest.mark.parametrize("shape", ["1,2,4,5", "N,2,H,W"])
def test_usual_resizes_are_builtins(tmp_path, shape):
    nodes = ['Resize<nearest_mode="floor", coordinate_transformation_mode="asymmetric">(x,,s)']
    nodes += resizes("x,,s", METHODS[:1])
    model = with_each(f"float[{shape}] x", nodes, s=np.array([1, 1, 2, 2], "f4"))
    found = operators_in(assert_imports(tmp_path, model, *images((1, 2, 4, 5))))
    assert {"RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"} <= found
    assert "GATHER" not in found


def test_resize_with_computed_scales_keeps_its_channels(tmp_path):
    text = """g (float[1,2,10,10] x, float[2] s) => (y) {
        all = Concat<axis=0>(ones, s)  r = Resize<mode="linear">(x,,all)  y = Conv(r, w) }"""
    feeds = [{"x": noise(1, 2, 10, 10), "s": np.array(s, "f4")} for s in ((2, 1.25), (0.7, 0.3))]
    assert_imports(tmp_path, model_of(text, ones=np.ones(2, "f4"), w=noise(3, 2, 1, 1)), *feeds)


@pytest.mark.parametrize("axes", [2, 3])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(tmp_path, axes, padding):
    modes = ["nearest", "linear", "cubic"][: 5 - axes]
    nodes = [
        f'GridSample<mode="{m}", padding_mode="{padding}", align_corners={a}>(x, g)' for m in modes for a in (0, 1)
    ]
    inputs = f"float[N,3,{'D,' * (axes - 2)}H,W] x, float[N,{'C,' * (axes - 2)}A,B,{axes}] g"
    sizes = [(2, (4, 5, 3), (3, 2, 6)), (1, (2, 7, 2), (5, 4, 1))]
    feeds = [{"x": noise(n, 3, *a[:axes]), "g": noise(n, *b[:axes], axes) * 1.5} for n, a, b in sizes]
    assert_imports(tmp_path, with_each(inputs, nodes, 22), *feeds)


@pytest.mark.parametrize("size", [(2, 1, 3, 4), (2, 1, 2, 3, 4)])
def test_affine_grid(tmp_path, size):
    shape = [2, len(size) - 2, len(size) - 1]
    model = with_each(f"float{shape} x, int64[{len(size)}] s", [f"AffineGrid<align_corners={a}>(x, s)" for a in (0, 1)])
    assert_imports(tmp_path, model, {"x": noise(*shape), "s": np.array(size)})


@pytest.mark.parametrize("opset", [10, 16])
def test_roi_align(tmp_path, opset):
    shared = "output_height=2, output_width=3, spatial_scale=0.5"
    nodes = [f'RoiAlign<{shared}, mode="{m}", sampling_ratio={n}>(x, r, b)' for m in ("avg", "max") for n in (0, 2)]
    model = with_each("float[2,3,H,W] x, float[R,4] r, int64[R] b", nodes, opset)
    feeds = [
        {"x": noise(2, 3, 8, n + 3), "r": np.sort(noise(n, 2, 2) * 9 + 8, 1).reshape(n, 4), "b": np.arange(n) % 2}
        for n in (9, 1, 0)
    ]
    assert_imports(tmp_path, model, *feeds)


def detections(batch, classes, count):
    """On a coarse grid, so that scores tie, some boxes have no area, and overlaps meet the threshold exactly."""
    rng = np.random.default_rng(count)
    boxes = rng.integers(0, 4, (batch, count, 2))
    boxes = np.concatenate([boxes, boxes + rng.integers(0, 4, boxes.shape)], 2)
    return {"b": boxes.astype("f4"), "s": rng.integers(-3, 4, (batch, classes, count)).astype("f4")}


@pytest.mark.parametrize("operands", ["b, s, all, half", "b, s, few, half, zero", "b, s, few", "b, s, all, one, zero"])
@pytest.mark.parametrize(("batch", "classes", "count"), [(1, 1, 40), (1, 1, "K"), ("N", 3, "K")])
def test_non_max_suppression(tmp_path, operands, batch, classes, count):
    nodes = [f"NonMaxSuppression<center_point_box={c}>({operands})" for c in (0, 1)]
    limits = {name: np.array([value], "f4") for name, value in (("zero", 0), ("half", 0.5), ("one", 1))}
    inputs = f"float[{batch},{count},4] b, float[{batch},{classes},{count}] s"
    model = with_each(inputs, nodes, all=[2**63 - 1], few=[3], **limits)
    feeds = [detections(2 if batch == "N" else batch, classes, n) for n in ((30, 1, 0) if count == "K" else (count,))]
    assert_imports(tmp_path, model, *feeds, {**feeds[0], "s": feeds[0]["s"] - 9})


def test_detector_gathers_what_survives(tmp_path):
    text = """g (float[1,20,4] b, float[1,2,20] s, int64[1] n, float[1] overlap, float[1] score) => (y) {
        found = NonMaxSuppression(b, s, n, overlap, score)
        i = Gather<axis=1>(found, two)  y = Gather<axis=1>(b, i) }"""
    feeds = [
        {**detections(1, 2, 20), "n": np.array([n]), "overlap": np.array([t], "f4"), "score": np.array([t], "f4")}
        for n, t in ((5, 0.5), (50, 0.25), (0, 0))
    ]
    assert_imports(tmp_path, model_of(text, two=2), *feeds)


def test_two_stage_detector_may_find_nothing(tmp_path):
    text = """g (float[30,4] b, float[30] s, float[1,3,8,8] x) => (y) {
        passes = Greater(s, least)  places = NonZero(passes)  i = Squeeze(places, first)
        boxes = Gather(b, i)  scores = Gather(s, i)  b3 = Unsqueeze(boxes, first)  s3 = Unsqueeze(scores, both)
        found = NonMaxSuppression(b3, s3, all, half)  k = Gather<axis=1>(found, two)  n = Gather<axis=1>(found, zero)
        regions = Gather(boxes, k)  crops = RoiAlign<output_height=2, output_width=2>(x, regions, n)
        y = Conv(crops, w) }"""
    integers = {"first": [0], "both": [0, 1], "all": [2**63 - 1], "two": 2, "zero": 0}
    model = model_of(text, least=np.float32(0), half=np.array([0.5], "f4"), w=noise(2, 3, 2, 2), **integers)
    feeds = [{"b": detections(1, 1, 30)["b"][0], "s": noise(30) - shift, "x": noise(1, 3, 8, 8)} for shift in (0, 9)]
    assert_imports(tmp_path, model, *feeds)


@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape=[2,2], strides=[2,2]",
        "kernel_shape=[3,2], strides=[2,1], pads=[1,1,1,0], ceil_mode=1, storage_order=1",
        "kernel_shape=[2,3], dilations=[2,1], pads=[1,0,1,1]",
    ],
)
def test_max_pool_indices_and_unpool(tmp_path, window):
    text = f"""g (float[N,3,H,W] x) => (y, i, z) {{
        y, i = MaxPool<{window}>(x)  s = Shape(x)  z = MaxUnpool<kernel_shape=[1,1]>(y, i, s) }}"""
    feeds = [{"x": np.round(noise(*shape))} for shape in ((2, 3, 6, 8), (1, 3, 7, 5))]
    assert_imports(tmp_path, model_of(text), *feeds)


def test_col2im_with_a_computed_image_size(tmp_path):
    nodes = ["Col2Im<strides=[2,1], pads=[1,0,1,1], dilations=[1,2]>(x, s, k)"]
    feeds = [{"x": noise(n, 12, places), "s": np.array(size)} for n, places, size in ((2, 12, (5, 5)), (1, 4, (4, 3)))]
    assert_imports(tmp_path, with_each("float[N,12,L] x, int64[2] s", nodes, k=[3, 2]), *feeds)


@pytest.mark.parametrize("groups", [1, 2])
def test_deform_conv(tmp_path, groups):
    nodes = [f"DeformConv<group={groups}, offset_group=2, strides=[2,1], pads=[1,0,1,1]>(x, w, o, b, m)"]
    inputs = "float[N,4,H,W] x, float[N,24,A,W] o, float[N,12,A,W] m"
    sizes = ((2, 5, 3, 4), (1, 3, 2, 6))
    feeds = [{"x": noise(n, 4, h, w), "o": noise(n, 24, a, w), "m": noise(n, 12, a, w)} for n, h, a, w in sizes]
    assert_imports(tmp_path, with_each(inputs, nodes, 22, w=noise(6, 4 // groups, 3, 2), b=noise(6)), *feeds)


@pytest.mark.parametrize("length", [5, 12, 2100])
def test_dft_crops_or_pads_a_dynamic_axis(tmp_path, length):
    nodes = [
        "DFT<onesided=1>(r, n, a)",
        "DFT(c, n, a)",
        "DFT<inverse=1>(c, n, a)",
        "DFT<inverse=1, onesided=1>(c, n, a)",
    ]

    def reference(_, feed):
        r, c = feed["r"][..., 0], feed["c"].view("c8")[..., 0]
        spectra = [f(x, length, 1) for f, x in ((np.fft.rfft, r), (np.fft.fft, c), (np.fft.ifft, c))]
        reals = np.fft.irfft(c, length, 1)[..., None]
        return [y.astype("f4") for y in (*(np.stack([z.real, z.imag], -1) for z in spectra), reals)]

    model = with_each("float[N,L,3,1] r, float[N,L,3,2] c", nodes, n=length, a=1)
    feeds = [{"r": noise(n, size, 3, 1), "c": noise(n, size, 3, 2)} for n, size in ((2, length - 2), (1, length + 3))]
    assert_imports(tmp_path, model, *feeds, reference=reference)


@pytest.mark.parametrize(("length", "window"), [(16, "HannWindow"), (2048, "BlackmanWindow<periodic=0>")])
def test_stft_of_a_dynamic_signal(tmp_path, length, window):
    text = f"g (float[N,L,1] x) => (y) {{ w = {window}(n)  y = STFT(x, step, w, n) }}"
    feeds = images((2, length * 3, 1), (1, length, 1))
    assert_imports(tmp_path, model_of(text, 17, n=length, step=length // 3), *feeds)


@pytest.mark.parametrize(
    ("node", "constants", "cause"),
    [
        ("Resize(x,,s)", {"s": np.array([1, -2, 1], "f4")}, "a scale of -2"),
        ("Resize(x,,,s)", {"s": [1, 2]}, "a scale or a size for each of 3 axes"),
        ("DFT(x, n)", {"n": 10007}, "prime factor 10007"),
        ("DFT(x)", {}, "fixed size"),
    ],
)
def test_refusals(tmp_path, node, constants, cause):
    done, _ = converted(tmp_path, with_each("float[1,L,1] x", [node], **constants))
    assert done.returncode == 1
    assert cause in done.stderr
