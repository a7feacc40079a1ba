#include "base/affinity.h"

#include <algorithm>

namespace tandem {

std::vector<int> allowed_cpus(pid_t thread) {
  constexpr int kMaxCpus = 8192;
  std::vector<cpu_set_t> mask(kMaxCpus / CPU_SETSIZE);
  const size_t bytes = mask.size() * sizeof(cpu_set_t);
  if (::sched_getaffinity(thread, bytes, mask.data()) != 0) return {0};
  std::vector<int> cpus;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, mask.data())) cpus.push_back(cpu);
  }
  return cpus;
}

CpuMask::CpuMask(const std::vector<int>& cpus)
    : sets_(cpus.empty() ? 0 : *std::ranges::max_element(cpus) / CPU_SETSIZE + 1) {
  for (const int cpu : cpus) CPU_SET_S(cpu, sets_.size() * sizeof(cpu_set_t), sets_.data());
}

void CpuMask::bind(pid_t thread) const {
  // It fails only if the thread has ended.
  if (!sets_.empty()) ::sched_setaffinity(thread, sets_.size() * sizeof(cpu_set_t), sets_.data());
}

}  // namespace tandem
