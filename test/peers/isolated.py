"""Calls a vendor's software in a child process, because it crashes or hangs on some models that it cannot run."""

import os
import pickle
import re
import resource
import signal
import tempfile


class BackendError(Exception):
    pass


def isolated(function, *args, seconds=20):
    """The function's result. Raises BackendError with what the child printed, or the signal that ended it."""
    with tempfile.TemporaryFile() as results, tempfile.TemporaryFile() as log:
        if (child := os.fork()) == 0:
            try:
                for stream in (1, 2):
                    os.dup2(log.fileno(), stream)
                for fault in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL):
                    signal.signal(fault, signal.SIG_DFL)  # pytest would print a traceback
                resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))  # a misread size can take all memory
                signal.alarm(seconds)
                pickle.dump(function(*args), results)
                results.flush()
                os._exit(0)
            except Exception as error:
                os.write(2, f"{error}\n".encode())
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        results.seek(0)
        log.seek(0)
        if status == 0:
            return pickle.load(results)
        lines = [line for line in log.read().decode(errors="replace").splitlines() if not NOISE.match(line)]
        raise BackendError(" ".join([f"signal {-status}"] * (status < 0) + lines[:3]))


NOISE = re.compile(r"\s*$|INFO|WARNING|error: XDG|Warning|VERBOSE|[IW]0000|ERROR: Following operations|\s*└")
