#pragma once

// The one intrinsic of isa/avxvnni.h that AVX2 lacks, so that any machine tests that pack too.

#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>

namespace tandem::emulation {

// Inlined into every unrolled tile, this would take minutes to compile.
[[gnu::noinline]] inline __m256i add_dots(__m256i total, __m256i unsigned_bytes,
                                          __m256i signed_bytes) {
  return simde_mm256_dpbusd_epi32(total, unsigned_bytes, signed_bytes);
}

}  // namespace tandem::emulation

// NOLINTNEXTLINE(bugprone-reserved-identifier): this stands in for the compiler's own name.
#define _mm256_dpbusd_avx_epi32 tandem::emulation::add_dots
