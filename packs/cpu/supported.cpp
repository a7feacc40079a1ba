// This is the only file of a pack that is compiled for the base instruction set. It calls no inline
// function, because the linker could pick that function's vectorised build.

#include <cstdio>
#include <cstring>

#include "tandem/kernel_pack.h"

#ifdef TANDEM_NEEDS_DOTPROD
#include <asm/hwcap.h>
#include <sys/auxv.h>
#endif
#ifdef TANDEM_NEEDS_AMX
#include <asm/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

int tandem_pack_supported(tandem_error* error) {
  char lacking[128] = "";
  [[maybe_unused]] const auto need = [&](bool present, const char* name) {
    if (present) return;
    const size_t used = std::strlen(lacking);
    std::snprintf(lacking + used, sizeof lacking - used, "%s%s", used > 0 ? ", " : "", name);
  };
  // The x86 checks also ask whether the operating system saves the registers.
#ifdef TANDEM_NEEDS_AVX2
  __builtin_cpu_init();
  need(__builtin_cpu_supports("avx2"), "AVX2");
  need(__builtin_cpu_supports("fma"), "FMA");
  need(__builtin_cpu_supports("f16c"), "F16C");
#endif
#ifdef TANDEM_NEEDS_AVXVNNI
  need(__builtin_cpu_supports("avxvnni"), "AVX-VNNI");
#endif
#ifdef TANDEM_NEEDS_AVX512
  need(__builtin_cpu_supports("avx512f"), "AVX-512 F");
  need(__builtin_cpu_supports("avx512bw"), "AVX-512 BW");
  need(__builtin_cpu_supports("avx512dq"), "AVX-512 DQ");
  need(__builtin_cpu_supports("avx512vl"), "AVX-512 VL");
#endif
#ifdef TANDEM_NEEDS_VNNI
  need(__builtin_cpu_supports("avx512vnni"), "AVX-512 VNNI");
#endif
#ifdef TANDEM_NEEDS_AMX
  need(__builtin_cpu_supports("amx-tile") && __builtin_cpu_supports("amx-int8"), "AMX");
  // Linux lets a process use the tiles only after it has asked.
  constexpr int kTileData = 18;
  if (lacking[0] == '\0')
    need(::syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, kTileData) == 0,
         "Linux's permission for AMX");
#endif
#ifdef TANDEM_NEEDS_I8MM
  need((getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0, "the int8 matrix extension");
#endif
#ifdef TANDEM_NEEDS_DOTPROD
  need((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0, "the NEON dot product extension");
#endif
  if (lacking[0] == '\0') return TANDEM_OK;
  std::snprintf(error->message, sizeof error->message, "this CPU lacks %s", lacking);
  return TANDEM_UNSUPPORTED;
}
