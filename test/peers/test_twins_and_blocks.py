"""TensorFlow's twins of builtins in ranks and types that LiteRT lacks, loops over lists, and blockwise weights."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from single_ops.case import Case
from single_ops.tensorflow import add_node
from support import assert_close, load_arrays
from tflite_files import Graph, loaded_litert, nodes_outside, run_litert

HIGH = [2, 3, 2, 2, 3, 2, 3]
TWINS = {
    "Transpose": ([[6, 1, 4, 0, 3, 5, 2]], {}, lambda x: x.transpose(6, 1, 4, 0, 3, 5, 2)),
    "StridedSlice": ([[1, 0, 0], [0, 0, 0], [1, -1, 2]], {"begin_mask": 2, "end_mask": 7}, lambda x: x[1:, ::-1, ::2]),
    "Slice": ([[0, 1, 0, 0, 1, 0, 0], [2, 2, 1, 2, 2, 2, 2]], {}, lambda x: x[:, 1:, :1, :, 1:, :, :2]),
    "Pad": ([[[0, 1]] * 7], {}, lambda x: np.pad(x, [(0, 1)] * 7)),
    "ReverseV2": ([[0, 4]], {}, lambda x: np.flip(x, (0, 4))),
    "Neg": ([], {}, np.negative),
}


def check_everywhere(opfit, folder, case, expected, *flags, tolerance=1e-5):
    """Our runtime on the model as it is, and LiteRT on its conversion. Gives LiteRT's interpreter."""
    (source := folder / "in.tflite").write_bytes(case.model.to_bytes())
    np.savez(folder / "in.npz", *case.inputs)
    opfit("run", source, "--input", folder / "in.npz", "--output", folder / "out.npz")
    assert_close(load_arrays(folder / "out.npz"), expected, 1e-5)
    opfit("convert", source, result := folder / "out.tflite", "--verify", *flags)
    assert_close(run_litert(result.read_bytes(), case.inputs, OpResolverType.AUTO), expected, tolerance)
    return loaded_litert(result.read_bytes(), case.inputs, OpResolverType.AUTO)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "uint16"])
@pytest.mark.parametrize("op", TWINS)
def test_twin_of_rank_7(opfit, tmp_path, op, dtype):
    case, (parameters, attributes, oracle) = Case(op, dtype, 1), TWINS[op]
    expected = oracle(x := case.array(HIGH))
    inputs = [case.input(x), *(case.constant(np.int32(values)) for values in parameters)]
    add_node(case, inputs, [case.output(shape=expected.shape)], **attributes)
    check_everywhere(opfit, tmp_path, case, [expected])


def test_an_operator_that_only_shares_a_name_with_one_of_tensorflow_stays(opfit, tmp_path):
    case = Case("Sin", "float32", 1)
    case.node([case.input(case.array([2]))], [case.output(shape=[2])], custom_options=b"")
    (tmp_path / "in.tflite").write_bytes(case.model.to_bytes())
    assert (
        "does not know the custom operator 'Sin'"
        in opfit("convert", tmp_path / "in.tflite", tmp_path / "out.tflite").stderr
    )


@pytest.mark.parametrize("flags", [[], ["--input-shape", "4,3,2", "--target", "xnnpack", "--strict"]])
def test_list_that_a_loop_fills(opfit, tmp_path, flags):
    """map_fn(tanh) over 4 steps, with a dynamic batch."""
    case = Case(None, "any", 1)
    main, condition, body = case.graph, Graph(case.model), Graph(case.model)
    case.inputs.append(x := case.array([4, 3, 2], "float32"))

    def state(make):
        return [make("int32", []), make("variant", []), make("float32", [4, -1, 2])]

    condition.node("LESS", [state(condition.input)[0], condition.constant(np.int32(4))], [condition.output("bool")])
    (step, before, steps), row, item = (
        state(body.input),
        body.tensor("float32", [-1, 2]),
        body.tensor("float32", [-1, 2]),
    )
    body.node("GATHER", [steps, step], [row], "GatherOptions")
    body.node("TANH", [row], [item])
    body.node("ADD", [step, body.constant(np.int32(1))], [body.output("int32")], "AddOptions")
    case.graph = body
    add_node(case, [before, step, item], [body.output("variant")], "TensorListSetItem")
    body.flat.outputs.append(steps)
    case.graph, element, empty, results = (
        main,
        main.constant(np.int32([-1, 2])),
        main.tensor("variant"),
        state(main.tensor),
    )
    add_node(case, [element, main.constant(np.int32(4))], [empty], "TensorListReserve")
    starts = [main.constant(np.int32(0)), empty, main.input("float32", [4, -1, 2])]
    main.node("WHILE", starts, results, "WhileOptions", cond_subgraph_index=1, body_subgraph_index=2)
    add_node(case, [results[1], element], [main.output("float32", [4, -1, 2])], "TensorListStack")
    check_everywhere(opfit, tmp_path, case, [np.tanh(x)], *flags)


def blockwise(case, dtype, shape, block):
    weights = case.packed(dtype, shape, None)
    details = schema.BlockwiseQuantizationT()
    details.scales = case.constant(case.rng.uniform(0.01, 0.1, [shape[0], shape[1] // block]).astype("f2"))
    details.zeroPoints, details.blockSize = -1, block
    quant = case.graph.flat.tensors[weights].quantization = schema.QuantizationParametersT()
    quant.detailsType, quant.details = schema.QuantizationDetails.BlockwiseQuantization, details
    return weights


@pytest.mark.parametrize("block", [16, 32, 64])
def test_blockwise_fully_connected(opfit, tmp_path, block):
    case = Case("FULLY_CONNECTED", "float32", block)
    operands = [
        case.input(case.array([3, 128])),
        blockwise(case, "int4", [8, 128], block),
        case.constant(case.array([8])),
    ]
    case.node(operands, [case.output(shape=[3, 8])], "FullyConnectedOptions")
    expected = run_litert(case.model.to_bytes(), case.inputs, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    # XNNPACK rounds the input to 8 bits in its own way. It lacks blocks of 16, and float weights round nothing.
    tolerance = 2e-2
    assert not nodes_outside(
        check_everywhere(opfit, tmp_path, case, expected, "--target", "xnnpack", "--strict", tolerance=tolerance)
    )


@pytest.mark.parametrize("dtype", ["int2", "int4"])
def test_blockwise_embedding(opfit, tmp_path, dtype):
    case = Case("EMBEDDING_LOOKUP", "float32", 1)
    case.node([case.input(np.int32([4, 0, 2])), blockwise(case, dtype, [5, 64], 32)], [case.output(shape=[3, 64])])
    check_everywhere(
        opfit, tmp_path, case, run_litert(case.model.to_bytes(), case.inputs), "--target", "tim-vx", "--strict"
    )
