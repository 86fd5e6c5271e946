"""How much must fit a target, where no test that always runs would notice a refusal. No vendor's software is needed."""

import zlib

import pytest
from fitting import fitted_model
from operator_cases import shaped_case, supported
from random_graphs import RandomGraph


@pytest.mark.parametrize(("target", "floor"), [("xnnpack", 58), ("tim-vx", 70), ("mlu", 20)])
def test_random_graphs_fit(tmp_path, target, floor):
    models = (RandomGraph(seed).model.to_bytes() for seed in range(100))
    assert sum(fitted_model(target, tmp_path, model) is not None for model in models) >= floor


@pytest.mark.parametrize(("target", "floor"), [("tim-vx", 135), ("mlu", 52)])
def test_single_operators_fit(tmp_path, target, floor):
    pairs = [(op, typing) for op, typing in supported() if typing in ("float32", "int8")]
    cases = (shaped_case(op, typing, zlib.crc32(f"{op} {typing} 0".encode()), fixed=True)[0] for op, typing in pairs)
    models = (case.model.to_bytes() for case in cases if case is not None)
    assert sum(fitted_model(target, tmp_path, model) is not None for model in models) >= floor


def test_the_table_of_operators_is_read():
    """The single-operator suites take their cases from it, and pytest skips a test that has none."""
    assert len(supported()) >= 800
