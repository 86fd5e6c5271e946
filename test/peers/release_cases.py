"""The models that probe_releases.py runs, each with the results of the newest LiteRT's reference kernels."""

import contextlib
import os
import subprocess
import zlib

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from isolated import BackendError, isolated
from operator_cases import generate, supported
from single_ops import GENERATORS
from single_ops.case import Case
from support import BINARY
from tflite_files import Model, run_litert

LAYERS = ("BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
STATIC_MODES = ("int8", "int16x8")
RARE_TYPES = ("float16", "float64", "uint16", "uint32", "uint64", "complex64")
HIGHEST_VERSION = 16
MAX_BYTES = 60_000
FIRST_TRIAL = int(os.environ.get("OPFIT_FIRST_TRIAL", "0"))
SHARE_OF_PEAK = 0.03  # releases round differently, above all where a kernel quantises its own input


def version_cases():
    """A model for each version of each builtin. It is only loaded."""
    for op in filter(str.isupper, vars(schema.BuiltinOperator)):
        for version in range(1, HIGHEST_VERSION + 1) if op != "CUSTOM" else ():
            model = Model()
            model.main.node(op, [], [], version=version)
            yield {"op": op, "version": version, "model": model.to_bytes()}


def stored(array):
    return array.dtype.str, array.shape, array.tobytes()


def allowed_error(array, tensor):
    peak = np.abs(array[np.isfinite(array)].astype("c16")).max(initial=1e-2)
    if array.dtype.kind in "fc":
        return float(SHARE_OF_PEAK * peak)
    if tensor.Quantization() is None or tensor.Quantization().ScaleLength() == 0:
        return 0
    return 3 if array.itemsize == 1 else float(3 + SHARE_OF_PEAK * peak)


def reference_results(model, inputs):
    """None if the newest LiteRT has no kernel for the model. Blockwise weights have only an optimised one."""
    for resolver in (OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES):
        with contextlib.suppress(RuntimeError, ValueError):
            return run_litert(model, inputs, resolver)
    return None


def probe_case(name, model, inputs, results):
    graph = schema.Model.GetRootAs(model).Subgraphs(0)
    outputs = [(stored(y), allowed_error(y, graph.Tensors(graph.Outputs(i)))) for i, y in enumerate(results)]
    return {"name": name, "model": model, "inputs": list(map(stored, inputs)), "outputs": outputs}


def finished(case):
    """The model, with its outputs' shapes and a min_runtime_version for opfit to raise, and its results."""
    flat = case.model.flat
    flat.buffers.append(schema.BufferT())
    flat.buffers[-1].data = np.frombuffer(b"1.5.0", "u1")
    flat.metadata = [schema.MetadataT()]
    flat.metadata[0].name, flat.metadata[0].buffer = "min_runtime_version", len(flat.buffers) - 1
    if (results := reference_results(case.model.to_bytes(), case.inputs)) is None:
        return None, None
    for index, array in zip(case.graph.flat.outputs, results, strict=True):
        case.graph.flat.tensors[index].shape = list(array.shape)
    return case.model.to_bytes(), results


def seeds(name, count):
    return [zlib.crc32(f"{name} {trial}".encode()) for trial in range(FIRST_TRIAL, FIRST_TRIAL + count)]


def case_of_rank(op, typing, seed, rank):
    """Kernels gained high ranks without a new version. None if the generator needs its own shapes."""
    case = Case(op, typing, seed)
    case.has_fixed_parameters = True

    def first_shape(*_):
        del case.shape
        return case.shape(rank, 3)

    case.shape = first_shape
    with contextlib.suppress(ValueError, IndexError):
        GENERATORS[op](case)
        return case


def operator_cases(op, typing, trials):
    is_rare = typing in RARE_TYPES
    count = 5 * trials if op in (*LAYERS, "CAST", "CONV_3D", "PRELU") else -(-trials // 6) if is_rare else trials
    cases = [(seed, generate(op, typing, seed, fixed=seed % 4 > 0)) for seed in seeds(f"{op} {typing}", count)]
    for rank in (5, 6) if not is_rare and GENERATORS[op].__module__.endswith(("math", "layout", "unary")) else ():
        cases += [(seed, case_of_rank(op, typing, seed, rank)) for seed in seeds(f"{op} {typing} {rank}", trials // 2)]
    for seed, case in cases:
        if case is None or sum(x.nbytes for x in case.inputs) > MAX_BYTES:
            continue
        model, results = finished(case)
        if model is not None and sum(y.nbytes for y in results) <= MAX_BYTES:
            yield probe_case(f"{op} {typing} #{seed}", model, case.inputs, results)


def weighty_layer(op, seed):
    """A float layer or table with enough weights for every mode of the quantiser."""
    case = Case(op, "float32", seed)
    depth, units = 32 * case.between(1, 3), case.between(32, 40)
    rows = case.shape(case.between(1, 3), 4)

    def weights(*shape):
        return case.constant(
            case.array(shape) * case.rng.uniform(0.01, 0.1, [shape[0]] + [1] * (len(shape) - 1)).astype("f4")
        )

    bias = [weights(units)]
    image = case.array([case.between(1, 2), 4, 4, depth])
    strides = {"stride_h": 1, "stride_w": 1, "fused_activation_function": case.pick(0, 0, 1)}
    if op == "FULLY_CONNECTED":
        inputs = [case.input(case.array([*rows, depth])), weights(units, depth), *case.pick(bias, [])]
        case.node(inputs, [case.output()], "FullyConnectedOptions", keep_num_dims=case.coin())
    elif op == "BATCH_MATMUL":
        adj_y = case.coin()
        inputs = [
            case.input(case.array([*rows, depth])),
            weights(*case.pick([], rows[-2:-1]), *[depth, units][:: 1 - 2 * adj_y]),
        ]
        case.node(inputs, [case.output()], "BatchMatMulOptions", adj_y=adj_y)
    elif op == "CONV_2D":
        size, groups = case.pick(1, 3), case.pick(1, 1, 2)
        inputs = [case.input(image), weights(64, size, size, depth // groups), weights(64)]
        case.node(inputs, [case.output()], "Conv2DOptions", dilation_h_factor=case.pick(1, 1, 2), **strides)
    elif op == "DEPTHWISE_CONV_2D":
        inputs = [case.input(image), weights(1, 3, 3, depth), weights(depth)]
        case.node(inputs, [case.output()], "DepthwiseConv2DOptions", depth_multiplier=1, **strides)
    elif op == "TRANSPOSE_CONV":
        shape = case.constant(np.int32([*image.shape[:3], units]))
        inputs = [shape, weights(units, 2, 2, depth), case.input(image), *case.pick(bias, [])]
        case.node(inputs, [case.output()], "TransposeConvOptions", **strides)
    else:
        inputs = [weights(units, depth), case.input(case.rng.integers(0, units, 5, "int32"))]
        case.node(inputs[:: 1 if op == "GATHER" else -1], [case.output()], "GatherOptions" if op == "GATHER" else None)
    return case


def quantize(case, mode, folder, *flags):
    """What the quantiser makes of a float case, or None if it refuses."""
    if (model := finished(case)[0]) is None:
        return None
    (folder / "float.tflite").write_bytes(model)
    samples = [np.stack([x, x * np.float32(0.9) if x.dtype == "float32" else x]) for x in case.inputs]
    np.savez(folder / "samples.npz", **{str(i): x for i, x in enumerate(samples)})
    command = [BINARY, "convert", folder / "float.tflite", "-", "--to", "tflite", "--quantize", mode, "--min-snr=-99"]
    calibration = ["--calibration", folder / "samples.npz"] if mode in STATIC_MODES else []
    done = subprocess.run([*command, *calibration, *flags], capture_output=True)
    return done.stdout if done.returncode == 0 else None


def float_cases(op, mode, trials):
    if op in ("GATHER", "EMBEDDING_LOOKUP", *LAYERS):
        yield from ((seed, weighty_layer(op, seed)) for seed in seeds(f"weighty {op} {mode}", trials))
    if mode in STATIC_MODES and op not in ("EMBEDDING_LOOKUP", "UNIDIRECTIONAL_SEQUENCE_LSTM"):
        typing = "float32*float32" if op in (*LAYERS, "PRELU") else "float32"
        yield from ((seed, generate(op, typing, seed, fixed=True)) for seed in seeds(f"{op} {mode}", -(-trials // 2)))


def quantizer_cases(op, trials, folder, *flags):
    for mode in (*STATIC_MODES, "dynamic", "int4", "float16"):
        for seed, case in float_cases(op, mode, trials):
            model = sum(x.nbytes for x in case.inputs) <= MAX_BYTES and quantize(case, mode, folder, *flags)
            if model and (results := reference_results(model, case.inputs)):
                yield probe_case(f"{op} --quantize {mode} #{seed}", model, case.inputs, results)


def gathered(generator, *arguments):
    """In a child process, since the newest LiteRT too crashes on some models."""
    try:
        return isolated(lambda: list(filter(None, generator(*arguments))), seconds=600)
    except BackendError as error:
        print(f"skipped {arguments[0]}: {error}")
        return []


def builtins(pattern):
    return [(op, typing) for op, typing in supported() if op.isupper() and pattern.fullmatch(op)]


def all_operator_cases(pattern, trials):
    return [case for op, typing in builtins(pattern) for case in gathered(operator_cases, op, typing, trials)]


def all_quantizer_cases(pattern, trials, folder, *flags):
    pairs = builtins(pattern)
    has_integer_kernel = {op for op, typing in pairs if typing.startswith(("int8", "int16"))}
    ops = sorted({op for op, typing in pairs if typing.startswith("float32")} & has_integer_kernel - {"QUANTIZE"})
    return [case for op in ops for case in gathered(quantizer_cases, op, trials, folder, *flags)]
