#pragma once

#include <sched.h>

#include <vector>

namespace tandem {

// Returns the CPUs that a thread may run on. 0 is the calling thread.
std::vector<int> allowed_cpus(pid_t thread = 0);

class CpuMask {
 public:
  explicit CpuMask(const std::vector<int>& cpus);

  // Binds a thread, and the threads that it starts later. An empty mask changes nothing. It may be
  // called between fork() and exec().
  void bind(pid_t thread = 0) const;

 private:
  std::vector<cpu_set_t> sets_;
};

}  // namespace tandem
