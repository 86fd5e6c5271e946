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


# These tests skip a graph that does not fit, so a target that refused everything would pass them. At least this share
# of their graphs must run. A handful, as -k selects, says nothing.
FLOORS = {
    "test_onert.py::test_random_graph[": 0.8,
    "test_gpu_and_micro.py::test_random_graph[gpu": 0.15,
    "test_gpu_and_micro.py::test_random_graph[tflite-micro": 0.7,
    "test_ethos_u.py::test_random_graph[": 0.6,
    "test_onnx.py::test_random_graph[": 0.6,
}
MIN_GRAPHS = 20


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(session.config, "workerinput"):
        return
    for test, floor in FLOORS.items():
        ran, skipped = (sum(test in r.nodeid for r in reporter.stats.get(kind, [])) for kind in ("passed", "skipped"))
        if ran + skipped >= MIN_GRAPHS:
            reporter.write_line(f"\n{test}...]: {ran} of {ran + skipped} graphs fit, and {floor:.0%} must")
            if ran < floor * (ran + skipped):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
