#pragma once

#include <filesystem>
#include <string_view>

#include "bench/harness.h"

namespace tandem::bench {

// Where, when and with what a result was measured. GPUs are looked for under `root`/proc.
Json provenance(std::string_view pack, const std::filesystem::path& root = "/");

// The most memory that a process has had resident, in MiB. `process` is its id, or "self".
double peak_resident_mib(const std::string& process);

// Returns the CPU time that all of the process's threads have used so far.
double cpu_seconds(int process);

}  // namespace tandem::bench
