#pragma once

// The tests also compile the packs against emulated intrinsics.
#ifdef TANDEM_INTRINSICS_HEADER
#include TANDEM_INTRINSICS_HEADER
#else
#include <immintrin.h>
#endif
