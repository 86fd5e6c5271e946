"""Samsung's runtime runs our Circle output and gets TensorFlow's results."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onert
import pytest
from support import CORPUS, assert_close, load_arrays

FLOAT_POOLING_CASES = [
    folder.name for folder in sorted(CORPUS.glob("cases/mpa_*")) if load_arrays(folder / "inputs.npz")[0].dtype == "f4"
]


def infer(model, inputs):
    session = onert.infer.session(str(model), "cpu")
    return [np.array(output) for output in session.infer(inputs)]


def run_onert(model, inputs):
    """In a process of its own, because onert crashes on some models that it cannot run."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(infer, model, inputs).result()


@pytest.fixture
def check(opfit, tmp_path):
    def check(folder, tolerance):
        opfit("convert", folder / "model.tflite", tmp_path / "model.circle")
        outputs = run_onert(tmp_path / "model.circle", load_arrays(folder / "inputs.npz"))
        assert_close(outputs, load_arrays(folder / "expected.npz"), tolerance)

    return check


# The SegNet unpools with SCATTER_ND, which onert 0.1.0 does not load.
@pytest.mark.parametrize("name", [name for name in FLOAT_POOLING_CASES if name != "mpa_segnet"])
def test_pooling_with_argmax_is_exact(check, corpus, name):
    check(corpus / "cases" / name, tolerance=0)


def test_resnet(check, corpus):
    check(corpus / "models" / "mlperf_resnet_f32", tolerance=1e-4)
