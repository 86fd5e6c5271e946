#!/bin/sh
# Usage: check_symbols.sh NM OBJECT...
# Fails if vector code defines a global function outside its instruction set's namespace. The linker could pick that
# copy for portable code, which would then crash on older CPUs.
set -eu
nm=$1
shift
symbols=$("$nm" --defined-only --extern-only "$@")
! echo "$symbols" | grep -E ' [TW] ' | grep -vE '5opfit7kernels[0-9]+(sse4|avx|neon)|__clang_call_terminate'
