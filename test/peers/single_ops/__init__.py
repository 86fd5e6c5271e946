"""Generators of random single-operator models. Each module here holds a family:

@generates("NEG", "ABS")
def unary(case):
    quant = case.quant()
    case.node([case.input(case.array(case.shape(3)), quant)], [case.output(quant=quant)])
"""

import importlib
import pkgutil

GENERATORS = {}
MOVERS = set()


def generates(*ops, moves=False):
    """`moves` says that the operator only moves elements. For a type that LiteRT lacks, the same case in float32 then
    serves as the reference, so the generator must draw the same numbers whatever `case.dtype` is."""

    def register(generator):
        GENERATORS.update(dict.fromkeys(ops, generator))
        MOVERS.update(ops if moves else ())
        return generator

    return register


for module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{module.name}")
