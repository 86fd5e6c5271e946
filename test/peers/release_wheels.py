"""Unpacks the interpreter of every release of tflite-runtime, TensorFlow and LiteRT that pip can get, from 2.7 on."""

import json
import os
import pickle
import re
import subprocess
import tempfile
import zipfile
from pathlib import Path

PACKAGES = ("tflite-runtime", "tensorflow-cpu", "ai-edge-litert")
# The rest of TensorFlow's wheel is a gigabyte.
NEEDED = re.compile(r"tensorflow/(lite/python/|libtensorflow_framework)|(.*/)?(tflite_runtime|ai_edge_litert)/")


class Release:
    """A folder such as tflite-runtime-2.14.0. Its file `python` names the interpreter that the wheel is for."""

    def __init__(self, folder):
        self.folder, self.name = folder, folder.name
        self.numbers = tuple(map(int, re.findall(r"\d+", folder.name)))
        self.is_litert = folder.name.startswith("ai-edge-litert")

    def run(self, cases):
        """For each case, its outcomes without and with XNNPACK."""
        python = (self.folder / "python").read_text()
        path = os.pathsep.join(map(str, [self.folder, numpy_folder(self.folder.parent, python)]))
        with tempfile.TemporaryDirectory() as scratch:
            given, found = Path(scratch, "cases.pickle"), Path(scratch, "results.json")
            given.write_bytes(pickle.dumps(cases, 4))
            command = [python, Path(__file__).with_name("release_process.py"), given, found]
            subprocess.run(command, env={**os.environ, "PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}, check=True)
            return json.loads(found.read_text())


def installed_releases(folder, pattern):
    """TensorFlow's from the oldest to the newest, and then LiteRT's."""
    releases = [Release(path.parent) for path in folder.glob("*/python") if pattern.search(path.parent.name)]
    return sorted(releases, key=lambda release: (release.is_litert, release.numbers))


def numpy_folder(folder, python):
    return folder / f"numpy-{Path(python).name}"


def pip(python, *arguments):
    return subprocess.run([python, "-m", "pip", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def unpack(python, requirement, destination):
    with tempfile.TemporaryDirectory() as scratch:
        pip(python, "download", "--no-deps", "--no-cache-dir", "--only-binary", ":all:", "-d", scratch, requirement)
        with zipfile.ZipFile(next(Path(scratch).iterdir())) as wheel:
            for member in wheel.infolist():
                if NEEDED.match(member.filename):
                    member.filename = member.filename.rpartition(".data/purelib/")[2]
                    wheel.extract(member, destination)
    (destination / "python").write_text(python)


def install(folder, pythons, pattern):
    """Each release goes with the first of the Pythons that has a wheel of it."""
    for python in pythons:
        if not numpy_folder(folder, python).exists():
            pip(python, "install", "--target", numpy_folder(folder, python), "numpy<2", "typing_extensions")
        for package in PACKAGES:
            listing = re.search(r"Available versions: (.*)", pip(python, "index", "versions", package))
            for version in listing[1].split(", "):
                release = Release(folder / f"{package}-{version}")
                is_wanted = pattern.search(release.name) and (release.is_litert or release.numbers >= (2, 7))
                if is_wanted and not (release.folder / "python").exists():
                    unpack(python, f"{package}=={version}", release.folder)
                    print(release.name, flush=True)
