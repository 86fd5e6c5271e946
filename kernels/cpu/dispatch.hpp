// Run-time dispatch from portable code to the sources in a vector/ folder, which are compiled once for each instruction
// set. Only plain data passes between the two: an inline function that both call could be linked in its AVX form.
#pragma once

#include "kernels/cpu/isa.hpp"

#if defined(__x86_64__)
#define OPFIT_FOR_EACH_ISA(F, ...) \
  F(sse4, __VA_ARGS__) F(avx2, __VA_ARGS__) F(avxvnni, __VA_ARGS__) F(avx512, __VA_ARGS__) F(avx512vnni, __VA_ARGS__)
#elif defined(__aarch64__)
#define OPFIT_FOR_EACH_ISA(F, ...) F(neon, __VA_ARGS__) F(neondot, __VA_ARGS__) F(neoni8mm, __VA_ARGS__)
#else
#define OPFIT_FOR_EACH_ISA(F, ...)
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names, not expressions.
#define OPFIT_DECLARE_TABLE(name, Table, table) \
  namespace name {                              \
  extern const Table table;                     \
  }

#define OPFIT_RETURN_TABLE(name, table) \
  if (isa == Isa::name) return &name::table;

// Defines `const Table* function(Isa)`, which returns that instruction set's `table`, or null for `scalar`.
#define OPFIT_DEFINE_DISPATCH(Table, function, table)   \
  OPFIT_FOR_EACH_ISA(OPFIT_DECLARE_TABLE, Table, table) \
  const Table* function(Isa isa) {                      \
    if (isa == Isa::amx) isa = Isa::avx512vnni;         \
    OPFIT_FOR_EACH_ISA(OPFIT_RETURN_TABLE, table)       \
    return nullptr;                                     \
  }
// NOLINTEND(bugprone-macro-parentheses)
