#include "base/machine.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>

#include "base/affinity.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;

std::string first_line(const fs::path& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

// Returns the value of the first "key : value" line with this key.
std::string proc_field(const fs::path& path, std::string_view key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const size_t start = line.find_first_not_of(" \t:", key.size());
    return start == std::string::npos ? "" : line.substr(start);
  }
  return "";
}

// Returns nothing for "max" and -1, the two spellings of no limit.
std::optional<double> limit_in(const std::string& text) {
  double value = 0;
  if (std::istringstream(text) >> value && value > 0) return value;
  return std::nullopt;
}

// Returns the folders of this process's cgroup and its ancestors, in cgroup v2 and in v1's
// `controller`.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    std::string id;
    std::string controllers;
    std::string group;
    std::getline(std::getline(std::getline(fields, id, ':'), controllers, ':'), group);
    fs::path folder = root / "sys/fs/cgroup";
    if (!controllers.empty()) {
      if (fmt::format(",{},", controllers).find("," + controller + ",") == std::string::npos) {
        continue;
      }
      folder /= controller;
    }
    folders.push_back(folder);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folder /= part);
  }
  return folders;
}

std::optional<double> cpu_quota(const fs::path& root) {
  std::optional<double> smallest;
  for (const fs::path& folder : cgroup_folders(root, "cpu")) {
    std::string quota = first_line(folder / "cpu.cfs_quota_us");
    std::string period = first_line(folder / "cpu.cfs_period_us");
    if (quota.empty()) std::istringstream(first_line(folder / "cpu.max")) >> quota >> period;
    const auto time = limit_in(quota);
    const auto per = limit_in(period);
    if (time && per) smallest = std::min(smallest.value_or(*time / *per), *time / *per);
  }
  return smallest;
}

uint64_t memory_limit(const fs::path& root) {
  const double host = static_cast<double>(::sysconf(_SC_PHYS_PAGES)) * ::getpagesize();
  const auto total_kib = limit_in(proc_field(root / "proc/meminfo", "MemTotal"));
  double smallest = total_kib ? *total_kib * 1024 : host;
  for (const fs::path& folder : cgroup_folders(root, "memory")) {
    for (const char* name : {"memory.max", "memory.limit_in_bytes"}) {
      smallest = std::min(smallest, limit_in(first_line(folder / name)).value_or(smallest));
    }
  }
  return static_cast<uint64_t>(smallest);
}

// A CPU's folder has a link such as "node1", unless the kernel knows nothing of NUMA.
int node_of(const fs::path& cpu_folder) {
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(cpu_folder, absent)) {
    const std::string name = entry.path().filename();
    if (int node = 0; name.starts_with("node") && std::istringstream(name.substr(4)) >> node) {
      return node;
    }
  }
  return 0;
}

std::vector<Core> find_cores(const fs::path& root, const std::vector<int>& cpus) {
  std::vector<Core> cores;
  std::map<std::string, size_t> places;
  for (const int cpu : cpus) {
    const fs::path folder = root / fmt::format("sys/devices/system/cpu/cpu{}", cpu);
    const std::string siblings = first_line(folder / "topology/thread_siblings_list");
    const auto [place, is_new] =
        places.try_emplace(siblings.empty() ? std::to_string(cpu) : siblings, cores.size());
    if (is_new) cores.push_back({node_of(folder), {}});
    cores[place->second].cpus.push_back(cpu);
  }
  return cores;
}

}  // namespace

std::vector<int> cpus_of(const std::vector<Core>& cores) {
  std::vector<int> cpus;
  for (const Core& core : cores) cpus.insert(cpus.end(), core.cpus.begin(), core.cpus.end());
  std::ranges::sort(cpus);
  return cpus;
}

int Machine::default_threads(int processes) const {
  const auto count = static_cast<double>(cores.size());
  // The quota is rounded down, because threads that exceed it are all throttled together.
  return std::max(1, static_cast<int>(std::min(count, cpu_quota ? *cpu_quota / processes : count)));
}

Machine read_machine(const fs::path& root, const std::vector<int>& cpus) {
  const std::string name = proc_field(root / "proc/cpuinfo", "model name");
  return {.cpu_name = name.empty() ? "unknown" : name,
          .logical_cpus = static_cast<int>(cpus.size()),
          .cores = find_cores(root, cpus),
          .cpu_quota = cpu_quota(root),
          .memory_bytes = memory_limit(root)};
}

const Machine& this_machine() {
  static const Machine machine = read_machine("/", allowed_cpus());
  return machine;
}

}  // namespace tandem
