"""Every custom operator that a stock LiteRT lacks, on random models: once converted, LiteRT gives NumPy's result."""

import zlib

import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import OpResolverType
from operator_cases import TRIALS, generate, supported
from support import assert_close
from tflite_files import run_litert

# The types that LiteRT's builtins take, where opfit runs more.
REWRITTEN_TYPES = {
    "SplitV": {"float32", "int8", "uint8", "int16", "int32", "int64"},
}


def custom_operators():
    customs = [(op, typing) for op, typing in supported() if not hasattr(schema.BuiltinOperator, op)]
    return [(op, typing) for op, typing in customs if generate(op, typing, 0).oracle is not None]


def has_custom_operator(model):
    flat = schema.ModelT.InitFromPackedBuf(model)
    return any(flat.operatorCodes[node.opcodeIndex].customCode for graph in flat.subgraphs for node in graph.operators)


@pytest.mark.parametrize(("op", "typing"), custom_operators())
def test_converted_model_runs_in_litert(opfit, tmp_path, op, typing):
    source, target = tmp_path / "source.tflite", tmp_path / "target.tflite"
    for trial in range(TRIALS):
        case = generate(op, typing, zlib.crc32(f"convert {op} {typing} {trial}".encode()))
        source.write_bytes(case.model.to_bytes())
        messages = opfit("convert", source, target).stderr
        model, context = target.read_bytes(), f"trial {trial}, kept in {tmp_path}\n{messages}"
        if typing not in REWRITTEN_TYPES.get(op, {typing}):
            assert has_custom_operator(model) and "does not take" in messages, context
            return
        assert not has_custom_operator(model), context
        for resolver in (OpResolverType.BUILTIN_REF, OpResolverType.AUTO):
            assert_close(run_litert(model, case.inputs, resolver), case.oracle(*case.inputs), case.tolerance, context)
