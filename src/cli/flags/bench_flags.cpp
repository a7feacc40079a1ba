#include "cli/flags/bench_flags.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {
void BenchFlags::declare(Flags& flags) {
  flags.add("-w,--workload", workloads_,
            "Any of " + bench::known_workloads() +
                ", or NAME:clients=N,turns=N,prefix=N,prompt=N,output=N; the default is prefill "
                "and decode",
            "NAME");
  flags.add("--rounds", rounds_, "How many to measure: 5 by default", "N");
  flags.add("--warmup", warmup_, "How many to drop before them: 1 by default", "N");
  flags.add("--seed", seed_, "For the prompts; by default a new one, so that no cache answers",
            "N");
  flags.add("--note", note_, "Text to keep in the result", "TEXT");
  ResultFlags::declare(flags);
}

void ResultFlags::declare(Flags& flags) {
  flags.add("-o,--output", output_, "Write the result as JSON to this file", "FILE");
  flags.add("--json", json_, "Print it in place of the tables");
}

bench::RaceOptions BenchFlags::options() const {
  bench::RaceOptions options;
  const std::vector<std::string> usual{"prefill", "decode"};
  for (const std::string& text : workloads_.empty() ? usual : workloads_) {
    bench::Workload workload = bench::parse_workload(text);
    if (std::ranges::count(options.workloads, workload.name, &bench::Workload::name) > 0) {
      fail<UsageError>("two workloads are called '{}'. Rename one.", workload.name);
    }
    options.workloads.push_back(std::move(workload));
  }
  read_count("--rounds", rounds_, 1, kMostRounds, options.rounds.measured);
  read_count("--warmup", warmup_, 0, kMostRounds, options.rounds.warmup);
  options.seed = seed_ ? *seed_ : std::random_device()();
  options.note = note_;
  check();
  return options;
}

void ResultFlags::check() const {
  if (output_) check_writable(*output_);
}

void ResultFlags::report(const bench::Json& result, const std::string& tables) const {
  const std::string json = bench::to_text(result);
  print(json_ ? json : tables);
  if (output_) write_file(*output_, json);
}

}  // namespace tandem::cli
