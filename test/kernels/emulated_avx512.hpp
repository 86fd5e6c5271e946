// The AVX-512 intrinsics that the kernels use, in portable code from SIMDe.
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#define SIMDE_NO_INLINE  // Inlined, these take minutes to compile.

#include <simde/x86/avx512/adds.h>
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/permutexvar.h>

// SIMDe 0.7.4 gives this alias the wrong number of parameters.
#undef _mm512_madd_epi16
#define _mm512_madd_epi16 simde_mm512_madd_epi16
