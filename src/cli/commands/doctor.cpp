#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/machine.h"
#include "cli/command.h"
#include "runtime/packs/pack_loader.h"

namespace tandem::cli {
namespace {

std::string device_of(const PackReport& report) {
  const auto gpu = report.pack ? report.pack->describe_device() : std::nullopt;
  if (!gpu) return "";
  return fmt::format("{}, {} of {} free, CUDA {}", gpu->name, format_bytes(gpu->free_bytes),
                     format_bytes(gpu->total_bytes), gpu->runtime_version);
}

std::string note_on(const PackReport& report) {
  if (report.name == kCudaPack) return fmt::format("Used only with --pack cuda: {}.", kCudaCaveat);
  if (report.lacking_ops.empty()) return "";
  return fmt::format("It lacks these ops, which fall to the next pack: {}.",
                     fmt::join(report.lacking_ops, ", "));
}

std::string as_json(const Machine& machine, const std::vector<PackReport>& reports) {
  using Json = nlohmann::ordered_json;
  Json packs = Json::array();
  for (const PackReport& report : reports) {
    packs.push_back({{"name", report.name},
                     {"state", state_name(report.state)},
                     {"reason", report.reason},
                     {"path", report.path.string()},
                     {"numerics", report.pack ? Json(report.pack->api().numerics) : Json()},
                     {"device", device_of(report)},
                     {"note", note_on(report)}});
  }
  const Json result{{"cpu", machine.cpu_name},
                    {"logical_cpus", machine.logical_cpus},
                    {"physical_cores", machine.cores.size()},
                    {"cpu_quota", machine.cpu_quota ? Json(*machine.cpu_quota) : Json()},
                    {"threads", machine.default_threads()},
                    {"memory_bytes", machine.memory_bytes},
                    {"packs", packs}};
  return result.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string as_text(const Machine& machine, const std::vector<PackReport>& reports) {
  std::string text = fmt::format(
      "cpu      {}\ncores    {} physical, {} logical, {}\nthreads  {}\nmemory   {}\npacks\n",
      machine.cpu_name, machine.cores.size(), machine.logical_cpus,
      machine.cpu_quota ? fmt::format("a quota of {:g} CPUs", *machine.cpu_quota) : "no quota",
      machine.default_threads(), format_bytes(machine.memory_bytes));
  for (const PackReport& report : reports) {
    const std::string place = report.path.empty() ? "built in" : report.path.string();
    text += fmt::format("  {:<10} {:<12} {}\n", printable(report.name), state_name(report.state),
                        printable(report.pack ? place : report.reason, 1000));
    for (const std::string& line : {device_of(report), note_on(report)}) {
      if (!line.empty()) text += fmt::format("{:26}{}\n", "", printable(line, 1000));
    }
  }
  return text;
}

class Doctor : public Command {
 public:
  void declare(Flags& flags) override { flags.add("--json", json_, "Print one JSON object"); }

  void run() override {
    std::vector<PackReport> reports = load_packs(pack_folders(), CudaPacks::opened);
    choose_packs(reports, std::nullopt);
    print((json_ ? as_json : as_text)(this_machine(), reports));
  }

 private:
  bool json_ = false;
};

const Registration<Doctor> kDoctor("doctor",
                                   "Show this machine and its kernel packs as tandem sees them");

}  // namespace
}  // namespace tandem::cli
