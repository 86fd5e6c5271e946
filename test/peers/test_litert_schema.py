"""Our schema has every table, field and enumerator of the installed LiteRT's, in the same places."""

import inspect
import re

import pytest
from ai_edge_litert import schema_py_generated as litert
from support import ROOT

FILES = ["codes", "common", "options", "operator", "tflite"]
TEXT = re.sub(r"//.*", "", "".join((ROOT / "schema" / f"{name}.fbs").read_text() for name in FILES))
SCALARS = {"bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32"}


def declarations(keyword):
    return {
        name: (base, body)
        for name, base, body in re.findall(rf"\b{keyword} (\w+)\s*:?\s*(\w*)\s*{{(.*?)}}", TEXT, re.S)
    }


TABLES, ENUMS, UNIONS = map(declarations, ["table", "enum", "union"])
CLASSES = {
    name: value
    for name, value in vars(litert).items()
    if inspect.isclass(value) and value.__module__ == litert.__name__
}
THEIR_TABLES = [name for name, value in CLASSES.items() if hasattr(value, "GetRootAs")]
THEIR_ENUMS = [name for name, value in CLASSES.items() if name not in THEIR_TABLES and not hasattr(value, "Pack")]


def squashed(name):
    return name.replace("_", "").lower()


def our_fields(table):
    """{slot: (name, stored type)}, without deprecated fields."""
    fields = []
    for field in TABLES[table][1].split(";")[:-1]:
        name, kind = re.match(r"\s*(\w+)\s*:\s*([\w\[\]]+)", field).groups()
        if kind in UNIONS:
            fields.append((squashed(name + "type"), "uint8"))
        kind = ENUMS[kind][0] if kind in ENUMS else kind
        is_deprecated = "(deprecated)" in field
        fields.append(None if is_deprecated else (squashed(name), kind if kind in SCALARS else "uoffsettrelative"))
    return {slot: field for slot, field in enumerate(fields) if field}


def their_fields(table):
    """The same, from the functions that add each field to a builder."""
    fields = {}
    for name, function in vars(litert).items():
        if name.startswith(table + "Add") and inspect.isfunction(function):
            kind, slot = re.search(r"Prepend(\w+)Slot\((\d+)", inspect.getsource(function)).groups()
            fields[int(slot)] = (squashed(name.removeprefix(table + "Add")), kind.lower())
    return fields


def our_enumerators(name):
    values, value = ({"NONE": 0}, 0) if name in UNIONS else ({}, -1)
    for member, given in re.findall(r"(\w+)(?:\s*=\s*(-?\d+))?", (UNIONS | ENUMS)[name][1]):
        value = values[member] = int(given) if given else value + 1
    return values


def test_the_generated_schema_is_understood():
    assert "Model" in THEIR_TABLES and "BuiltinOperator" in THEIR_ENUMS


@pytest.mark.parametrize("table", THEIR_TABLES)
def test_tables_have_the_same_fields(table):
    ours, theirs = our_fields(table), their_fields(table)
    # LiteRT generates nothing for its deprecated fields, which we may still carry.
    assert {slot: field for slot, field in ours.items() if slot in theirs} == theirs


@pytest.mark.parametrize("name", THEIR_ENUMS)
def test_enumerators_have_the_same_values(name):
    theirs = {member: value for member, value in vars(CLASSES[name]).items() if not member.startswith("_")}
    ours = our_enumerators(name)  # these include Circle's
    assert {member: ours.get(member) for member in theirs} == theirs
