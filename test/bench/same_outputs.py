"""same_outputs.py BEFORE AFTER MODEL... converts each model with two binaries, and lists what differs."""

import subprocess
import sys
import tempfile
from pathlib import Path


def converted(binary, model, output, flags):
    """The exit status and the bytes that were written."""
    output.unlink(missing_ok=True)
    status = subprocess.run([binary, "convert", model, output, *flags], capture_output=True).returncode
    return status, output.read_bytes() if output.exists() else None


def main(before, after, *models):
    listing = subprocess.run([before, "targets"], capture_output=True, text=True, check=True).stdout
    jobs = [("circle", []), ("tflite", ["--optimize"]), ("tflite", ["--quantize", "dynamic"])]
    jobs += [("onnx", ["--state", "ports"])]
    jobs += [("tflite", ["--target", line.split()[0], "--state", "reset"]) for line in listing.splitlines()]
    written = differences = 0
    with tempfile.TemporaryDirectory() as folder:
        for model in models:
            for suffix, flags in jobs:
                first, second = (
                    converted(each, model, Path(folder, f"out.{suffix}"), flags) for each in (before, after)
                )
                written += first[1] is not None
                if first != second:
                    differences += 1
                    print(f"{model} as {suffix} {' '.join(flags)}: statuses {first[0]} and {second[0]}")
    print(f"{differences} of {len(models) * len(jobs)} conversions differ; {written} wrote a file")
    return 1 if differences or not written else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
