import subprocess

import pytest
from support import BINARY, CORPUS


@pytest.fixture(scope="session")
def opfit():
    """Runs opfit with the given arguments, checks its exit status, and returns the process with its output as text."""

    def run(*args, status=0):
        done = subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, timeout=300)
        assert done.returncode == status, f"{done.args} exits {done.returncode}:\n{done.stderr}"
        return done

    return run


@pytest.fixture(scope="session")
def corpus():
    if not CORPUS.is_dir():
        pytest.skip(f"there is no corpus at {CORPUS}; set OPFIT_CORPUS")
    return CORPUS


# These tests skip what does not fit, so a target that refused everything would pass them. At least this share of each
# must run. test_floors.py does the same for the targets whose software does not run here.
FLOORS = {
    "test_ethos_u.py::test_random_graph[": 0.6,
    "test_ethos_u.py::test_single_operator[ethos-u-": 0.4,
    "test_ethos_u.py::test_single_operator[ethos-u85": 0.5,
    "test_gpu_and_micro.py::test_random_graph[gpu": 0.15,
    "test_gpu_and_micro.py::test_random_graph[tflite-micro": 0.7,
    "test_gpu_and_micro.py::test_single_operator[gpu": 0.4,
    "test_gpu_and_micro.py::test_single_operator[tflite-micro": 0.6,
    "test_import_graphs.py::test_random_graph[": 0.85,
    "test_lowerings_load.py::test_replacement_runs[": 0.42,
    "test_micro_arena.py::test_random_graph[": 0.75,
    "test_onert.py::test_random_graph[": 0.8,
    "test_onert.py::test_single_operator[": 0.37,
    "test_onnx.py::test_random_graph[mlu370": 0.38,
    "test_onnx.py::test_single_operator[": 0.68,
    "test_qnn.py::test_chain_of_layers[": 0.85,
    "test_qnn.py::test_random_graph[": 0.5,
    "test_qnn.py::test_single_operator[": 0.4,
    "test_runtime_version.py::test_single_operator[": 0.7,
    "test_xnnpack.py::test_single_operator[": 0.2,
}
MIN_CASES = 20


def pytest_sessionfinish(session):
    config = session.config
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    is_selection = config.option.keyword or any("::" in argument for argument in config.args)
    if reporter is None or hasattr(config, "workerinput") or is_selection or session.exitstatus != pytest.ExitCode.OK:
        return
    passed, skipped = ([report.nodeid for report in reporter.stats.get(kind, [])] for kind in ("passed", "skipped"))
    for test, floor in FLOORS.items():
        if not any(test.partition("::")[0] in name for name in passed + skipped):
            continue
        ran, total = (sum(test in name for name in names) for names in (passed, passed + skipped))
        reporter.write_line(f"\n{test}...]: {ran} of {total} ran, and {floor:.0%} must")
        if total == 0 or (total >= MIN_CASES and ran < floor * total):  # none at all, if the test was renamed
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
