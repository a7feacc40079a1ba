#include "fleet/mpirun.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"

namespace tandem::fleet {
namespace {

// Returns every process on the machine, by its parent.
std::multimap<pid_t, pid_t> list_children() {
  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    std::string line;
    if (pid <= 0 || !std::getline(std::ifstream(entry->path() / "stat"), line)) continue;
    // The state and the parent follow the program's name, which may itself have brackets.
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    if (pid_t parent = 0; fields >> state >> parent) children.emplace(parent, pid);
  }
  return children;
}

// Returns -1 for a process that is not a rank.
long rank_of(pid_t pid) {
  constexpr std::string_view kVariable = "OMPI_COMM_WORLD_RANK=";
  std::ifstream variables(fmt::format("/proc/{}/environ", pid));
  for (std::string entry; std::getline(variables, entry, '\0');) {
    if (entry.starts_with(kVariable)) return std::strtol(&entry[kVariable.size()], nullptr, 10);
  }
  return -1;
}

}  // namespace

void require_mpirun() {
  if (is_on_path("mpirun")) return;
  fail(
      "'tp' above 1 needs mpirun, which is not on PATH. Install Open MPI (openmpi-bin on Debian), "
      "or leave out 'tp'.");
}

Process::Spec under_mpirun(Process::Spec spec, int ranks) {
  spec.kind = Process::Kind::launcher;
  // The plan has counted the cores and chosen them, so mpirun must do neither. Naming the host
  // keeps a default hostfile from sending ranks elsewhere.
  spec.words.insert(
      spec.words.begin(),
      {"mpirun", "-n", std::to_string(ranks), "--host", fmt::format("localhost:{}", ranks),
       "--oversubscribe", "--bind-to", "none", "--stdin", "none", "--allow-run-as-root"});
  const auto unless_set = [&](const char* variable, const char* value) {
    if (!environment(variable)) spec.environment[variable] = value;
  };
  // With shared memory alone, no rank opens a port to the network.
  unless_set("OMPI_MCA_pml", "ob1");
  unless_set("OMPI_MCA_btl", "self,vader");
  if (spec.cpus.empty()) unless_set("OMPI_MCA_mpi_yield_when_idle", "1");
  return spec;
}

std::vector<pid_t> find_ranks(pid_t ancestor, int ranks) {
  const std::multimap<pid_t, pid_t> children = list_children();
  std::vector<pid_t> found(ranks);
  for (std::vector<pid_t> parents{ancestor}; !parents.empty();) {
    const auto [first, last] = children.equal_range(parents.back());
    parents.pop_back();
    for (auto child = first; child != last; ++child) {
      const long rank = rank_of(child->second);
      if (rank >= 0 && rank < ranks) {
        found[rank] = child->second;
      } else {
        parents.push_back(child->second);
      }
    }
  }
  return found;
}

}  // namespace tandem::fleet
