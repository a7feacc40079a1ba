#pragma once

// AVX2 with AVX-VNNI. isa/portable.h describes the interface.

#include "isa/avx2_common.h"

namespace tandem::cpu {

TANDEM_INLINE Ints add_quads(Ints total, Words unsigned_bytes, Words signed_bytes) {
  return as<Ints>(_mm256_dpbusd_avx_epi32(as<__m256i>(total), as<__m256i>(unsigned_bytes),
                                          as<__m256i>(signed_bytes)));
}

}  // namespace tandem::cpu

#include "isa/dot_by_quads.h"
