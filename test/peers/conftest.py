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
