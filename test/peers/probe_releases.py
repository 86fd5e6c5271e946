"""Checks opfit's tables of releases against the released binaries. Run by hand; see docs/releases.md.

install   unpacks the releases into FOLDER, for each --python
versions  prints the rows of lib/transforms/metadata/operator_releases.cpp that the releases contradict
stated    runs converted and quantised models on every release from their min_runtime_version on
fitted    runs what --runtime-version writes on that release
"""

import argparse
import collections
import re
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import release_cases
from ai_edge_litert import schema_py_generated as schema
from release_wheels import install, installed_releases
from support import BINARY, ROOT

OLDEST = 7  # releases go by TensorFlow's minor number


def minor_of(text):
    major, minor = map(int, text.split(".")[:2])
    return max(minor, OLDEST) if major > 1 else OLDEST


def stated_minor(content):
    model = schema.Model.GetRootAs(content)
    entry = next(e for e in map(model.Metadata, range(model.MetadataLength())) if e.Name() == b"min_runtime_version")
    return minor_of(model.Buffers(entry.Buffer()).DataAsNumpy().tobytes().decode())


def converted(cases, *flags):
    """The cases that opfit does not refuse, with the models that it writes."""
    with tempfile.TemporaryDirectory() as scratch:
        given, made = Path(scratch, "in"), Path(scratch, "out")
        given.mkdir()
        for i, case in enumerate(cases):
            (given / f"{i}.tflite").write_bytes(case["model"])
        subprocess.run([BINARY, "convert", given, "--out-dir", made, "--to", "tflite", *flags], capture_output=True)
        return [cases[int(path.stem)] | {"model": path.read_bytes()} for path in sorted(made.glob("*.tflite"))]


def faults(release, cases, newest):
    """What goes wrong on the release, leaving out what the newest LiteRT gets wrong too."""
    failed = [(case, got) for case, got in zip(cases, release.run(cases), strict=True) if got != ["ok", "ok"]]
    failed = [(case, got) for case, got in failed if "NOTYPE" not in got[0]]  # before 2.16, Python has no uint16
    found = []
    for (case, got), known in zip(failed, newest.run([case for case, _ in failed]), strict=True):
        if modes := [mode for mode in (0, 1) if got[mode] != "ok" and known[mode] == "ok"]:
            found.append((case, f"{case['name']}: {got[modes[0]][:120]}{' with XNNPACK' * modes[0]}"))
    return found


def report(release, tried, found):
    """True if nothing was found. LiteRT has its own numbers, so for it this prints which of TensorFlow's holds."""
    if release.is_litert:
        first = min(found, key=lambda fault: stated_minor(fault[0]["model"]), default=None)
        verdict = f"up to 2.{stated_minor(first[0]['model']) - 1}; then {first[1]}" if first else "all"
        print(f"{release.name}: runs what states {verdict}", flush=True)
        return True
    print(f"{release.name}: {len(found)} of {tried} fail", *(text for _, text in found), sep="\n  ", flush=True)
    return not found


def check_versions(releases):
    source = (ROOT / "lib" / "transforms" / "metadata" / "operator_releases.cpp").read_text()
    table = {op: list(map(minor_of, row.split())) for op, row in re.findall(r'\{Op::(\w+),\s*"([^"]*)"', source)}
    cases = list(release_cases.version_cases())
    first, loaded = collections.defaultdict(lambda: OLDEST), set()
    for release in releases:
        for case, (outcome, _) in zip(cases, release.run(cases), strict=True):
            key = case["op"], case["version"]
            if not re.search("Didn't find op|out of range|crash", outcome):
                loaded.add(key)
            elif not release.is_litert:
                first[key] = release.numbers[1] + 1
    wrong = [(op, v) for op, v in sorted(loaded) if table.get(op, [])[v - 1 : v] != [first[op, v]]]
    for op, version in wrong:
        print(f"{op} version {version} loads from 2.{first[op, version]}")
    print(f"{len(wrong)} of {len(loaded)} versions differ from the table")
    return not wrong


def check_stated(releases, newest, cases):
    cases = converted(cases)
    is_true = True
    for release in releases:
        due = [case for case in cases if release.is_litert or stated_minor(case["model"]) <= release.numbers[1]]
        is_true &= report(release, len(due), faults(release, due, newest))
    return is_true


def check_fitted(releases, newest, cases, quantized_for):
    """Each case is fitted to one release, which is older than it needs if there is one."""
    releases = [release for release in releases if not release.is_litert]
    shares = collections.defaultdict(list)
    for case in converted(cases):
        older = [release for release in releases if release.numbers[1] < stated_minor(case["model"])] or releases
        shares[older[zlib.crc32(case["name"].encode()) % len(older)]].append(case)
    is_true = True
    for release in releases:
        flags = "--runtime-version", f"2.{release.numbers[1]}"
        fitted = converted(shares[release], *flags) if shares[release] else []
        print(f"{release.name}: opfit refuses {len(shares[release]) - len(fitted)} of {len(shares[release])}")
        fitted += quantized_for(*flags)
        too_new = [(c, f"{c['name']}: states more") for c in fitted if stated_minor(c["model"]) > release.numbers[1]]
        is_true &= report(release, len(fitted), too_new + faults(release, fitted, newest))
    return is_true


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["install", "versions", "stated", "fitted"])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--python", action="append", default=[], help="such as python3.9")
    parser.add_argument("--releases", type=re.compile, default=".", help="a part of the releases' names")
    parser.add_argument("--operators", type=re.compile, default=".*", help="the operators' whole names")
    parser.add_argument("--quantized", type=re.compile, help="the same for the quantiser's cases, if they differ")
    parser.add_argument("--trials", type=int, default=12, help="random cases of each operator and type")
    options = parser.parse_args()
    if options.step == "install":
        install(options.folder, options.python, options.releases)
        return True
    releases = installed_releases(options.folder, options.releases)
    if options.step == "versions":
        return check_versions(releases)
    newest = installed_releases(options.folder, re.compile("ai-edge-litert"))[-1]
    cases = release_cases.all_operator_cases(options.operators, options.trials)
    with tempfile.TemporaryDirectory() as scratch:

        def quantized(*flags):
            trials = -(-options.trials // 6) if flags else options.trials
            pattern = options.quantized or options.operators
            return release_cases.all_quantizer_cases(pattern, trials, Path(scratch), *flags)

        if options.step == "stated":
            return check_stated(releases, newest, cases + quantized())
        return check_fitted(releases, newest, cases, quantized)


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
