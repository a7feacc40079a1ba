#pragma once

// AVX-512 F, BW and VNNI. isa/portable.h describes the interface.

#include "isa/avx512_common.h"

namespace tandem::cpu {

TANDEM_INLINE Ints add_quads(Ints total, Words unsigned_bytes, Words signed_bytes) {
  return as<Ints>(_mm512_dpbusd_epi32(as<__m512i>(total), as<__m512i>(unsigned_bytes),
                                      as<__m512i>(signed_bytes)));
}

}  // namespace tandem::cpu

#include "isa/dot_by_quads.h"
