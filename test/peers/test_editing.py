"""Cutting models, and the docs' recipes for pipelines."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from random_graphs import RandomGraph
from support import BINARY, CORPUS, ROOT, SEGNET, assert_close, load_arrays
from tflite_files import run_litert

GRAPHS = int(os.environ.get("OPFIT_GRAPHS", "60"))


@pytest.mark.parametrize("seed", range(GRAPHS))
def test_the_halves_of_a_cut_at_any_tensor_give_the_original(opfit, tmp_path, seed):
    graph = RandomGraph(seed)
    source, first, second = (tmp_path / f"{name}.tflite" for name in ("in", "first", "second"))
    source.write_bytes(graph.model.to_bytes())
    flat = graph.model.main.flat
    fed = {flat.tensors[index].name: array for index, array in zip(flat.inputs, graph.inputs, strict=True)}

    def run(model, values):
        ports = json.loads(opfit("inspect", model, "--json").stdout)["subgraphs"][0]["inputs"]
        np.savez(tmp_path / "in.npz", *(values[port["name"]] for port in ports))
        opfit("run", model, *["--input", tmp_path / "in.npz"] * bool(ports), "--output", tmp_path / "out.npz")
        return load_arrays(tmp_path / "out.npz")

    expected, needed = run(source, fed), set(flat.outputs)
    for node in reversed(flat.operators):
        for index in needed & set(node.outputs):
            needed.update(node.inputs)
            name = flat.tensors[index].name
            opfit("convert", source, first, "--until", name)
            opfit("convert", source, second, "--from", name)
            assert_close(run(second, fed | {name: run(first, fed)[0]}), expected, 1e-6, name)


def test_a_cut_keeps_the_updates_of_the_variables_that_it_reads(opfit, corpus, tmp_path):
    source = CORPUS / "models" / "wakeword_nabu_i8" / "model.tflite"
    tensors = json.loads(opfit("inspect", source, "--tensors", "--json").stdout)["tensors"]
    last = [tensor for tensor in tensors if tensor["source"] == "FULLY_CONNECTED"][-1]
    opfit("convert", source, tmp_path / "part.tflite", "--until", last["index"], "--verify")
    whole, part = (json.loads(opfit("inspect", path, "--json").stdout) for path in (source, tmp_path / "part.tflite"))
    assert part["operator_counts"]["ASSIGN_VARIABLE"] == whole["operator_counts"]["ASSIGN_VARIABLE"]
    run_litert((tmp_path / "part.tflite").read_bytes(), load_arrays(source.with_name("inputs.npz")))


# Stands in for Slurm: runs the tasks of an array here, one after another.
SBATCH = """#!/bin/bash
for task in $(seq "${1##*-}"); do SLURM_ARRAY_TASK_ID=$task sh -c "${@: -1}" || exit; done
"""


@pytest.mark.parametrize("tool", ["make", "parallel", "sbatch"])
def test_recipe_takes_names_with_spaces(tmp_path, tool):
    blocks = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "pipelines.md").read_text(), re.DOTALL)
    (recipe,) = [block for block in blocks if re.search(rf"\b{tool} -", block)]
    names = ["a model", "it's $HOME"]
    (tmp_path / "models").mkdir()
    for name in names:
        shutil.copy(SEGNET, tmp_path / "models" / f"{name}.tflite")
    (tmp_path / "hosts").write_text(":\n")  # this machine
    (tmp_path / "sbatch").write_text(SBATCH)
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "Makefile").write_text(recipe)
    path = os.pathsep.join([str(tmp_path), str(Path(BINARY).parent), os.environ["PATH"]])
    command = ["make"] if tool == "make" else ["bash", "-ec", recipe]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path, "HOME": str(tmp_path)}, check=True)
    assert sorted(file.stem for file in (tmp_path / "out").glob("*.circle")) == names
