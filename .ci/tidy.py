"""tidy.py BUILD_FOLDER runs clang-tidy on every translation unit, skipping those that have passed unchanged before."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "opfit" / "tidy"
TIDY = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", "--extra-arg=-Wno-unknown-warning-option"]

Entry = dict[str, str]  # of compile_commands.json


def output_of(command: list[str], folder: str | Path = ROOT) -> bytes:
    return subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout


def preprocessed(entry: Entry) -> bytes:
    """The flags and all that the compiler reads, comments and macro definitions included."""
    words = shlex.split(entry["command"])
    words[words.index("-o") + 1] = "-"
    return shlex.join(words).encode() + output_of([*words, "-E", "-C", "-dD"], entry["directory"])


def passes(build: str, settings: bytes, entries: list[Entry]) -> bool:
    text = settings + b"".join(map(preprocessed, entries))
    mark = PASSED / hashlib.sha256(text.replace(bytes(ROOT), b"")).hexdigest()
    if mark.exists():
        return True
    done = subprocess.run([*TIDY, "-p", build, entries[0]["file"]], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
        return False
    mark.touch()
    return True


def main(build: str) -> int:
    units: dict[str, list[Entry]] = defaultdict(list)  # a kernel source has one entry for each instruction set
    for entry in json.loads(Path(build, "compile_commands.json").read_text()):
        units[entry["file"]].append(entry)
    settings = shlex.join(TIDY).encode() + output_of([*TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda entries: passes(build, settings, entries), units.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} translation units pass")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
