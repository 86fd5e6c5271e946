"""The StableHLO operators that LiteRT has kernels for."""

import numpy as np
from tflite_files import Graph

from single_ops import generates

COMBINERS = "STABLEHLO_ADD", "STABLEHLO_MULTIPLY", "STABLEHLO_MAXIMUM", "STABLEHLO_MINIMUM"


def combining_subgraph(case, op):
    graph = Graph(case.model)
    operands = [graph.input("float32", []), graph.input("float32", [])]
    if op is None:
        graph.flat.outputs.append(operands[1])
    else:
        graph.node(op, operands, [graph.output("float32")])
    return graph.index


@generates(*COMBINERS)
def combination(case):
    shape = case.shape(case.between(1, 4))
    case.node([case.input(case.array(shape)), case.input(case.array(shape))], [case.output(shape=shape)])


def indexed_windows(case):
    """An operand's shape, the size of a window in it, the axes that a window drops, the indexed axes, and indices."""
    shape = case.shape(case.between(2, 4))
    indexed = case.rng.permutation(len(shape))[: case.between(1, len(shape))].tolist()
    dropped = sorted(indexed[: case.between(0, len(indexed))])
    sizes = [1 if axis in dropped else case.between(1, length) for axis, length in enumerate(shape)]
    indices = case.rng.integers(
        0, [shape[axis] - sizes[axis] + 1 for axis in indexed], [*case.shape(2, 3), len(indexed)]
    )
    return shape, sizes, dropped, indexed, indices.astype(case.pick("int32", "int64"))


@generates("STABLEHLO_GATHER")
def gather(case):
    shape, sizes, dropped, indexed, indices = indexed_windows(case)
    fields = {"offset_dims": list(range(2, 2 + len(shape) - len(dropped))), "collapsed_slice_dims": dropped}
    fields |= {"start_index_map": indexed, "index_vector_dim": 2, "slice_sizes": sizes}
    output = case.output(shape=[*indices.shape[:2], *(size for axis, size in enumerate(sizes) if axis not in dropped)])
    case.node([case.input(case.array(shape)), case.input(indices)], [output], "StablehloGatherOptions", **fields)


@generates("STABLEHLO_SCATTER")
def scatter(case):
    shape, sizes, dropped, indexed, indices = indexed_windows(case)
    window = [size for axis, size in enumerate(sizes) if axis not in dropped]
    fields = {"update_window_dims": list(range(2, 2 + len(window))), "inserted_window_dims": dropped}
    fields |= {"scatter_dims_to_operand_dims": indexed, "index_vector_dim": 2}
    fields["update_computation_subgraph_index"] = combining_subgraph(case, case.pick(None, None, *COMBINERS))
    places = case.pick(case.input, case.constant)(indices + case.pick(0, 0, 1))
    operands = [case.input(case.array(shape)), places, case.input(case.array([*indices.shape[:2], *window]))]
    case.node(operands, [case.output(shape=shape)], "StablehloScatterOptions", **fields)


@generates("STABLEHLO_PAD")
def pad(case):
    shape, spreads = np.add(case.shape(case.between(1, 4)), 2), case.coin()
    low, high, gaps = (
        [case.between(least, most) for _ in shape] for least, most in ((-spreads, 2), (0, 2), (0, spreads))
    )
    fields = {"edge_padding_low": low, "edge_padding_high": high, "interior_padding": gaps}
    case.node(
        [case.input(case.array(shape)), case.constant(case.array([]))], [case.output()], "StablehloPadOptions", **fields
    )


@generates("STABLEHLO_REDUCE_WINDOW")
def reduce_window(case):
    rank = case.between(1, 3)
    fields = {
        name: case.shape(rank, 2)
        for name in ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
    }
    fields |= {"padding": [case.between(0, 1) for _ in range(2 * rank)]}
    fields["body_subgraph_index"] = combining_subgraph(case, case.pick(*COMBINERS))
    operands = [case.input(case.array(np.add(case.shape(rank), 2))), case.constant(case.array([]))]
    case.node(operands, [case.output()], "StablehloReduceWindowOptions", **fields)
