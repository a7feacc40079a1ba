#include "train/run_folder.h"

#include <sstream>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/log.h"
#include "formats/safetensors.h"
#include "train/plot.h"

namespace tandem::train {
namespace {

constexpr const char* kStateFile = "state.safetensors";
constexpr const char* kLogFile = "log.jsonl";
constexpr size_t kMostLogBytes = size_t{1} << 30;

}  // namespace

std::map<std::string, std::string> RunFolder::settings(const Trainer& trainer) const {
  std::map<std::string, std::string> all = trainer.settings();
  all["--schedule"] = schedule_;
  return all;
}

RunProgress RunFolder::resume(Trainer& trainer) const {
  if (!is_listed(own(kStateFile))) {
    if (is_listed(folder_ / "config.json") || is_listed(folder_ / kSafetensorsFile)) {
      fail(
          "{} holds a model that this run did not make. Give -o another folder; --from starts "
          "from a draft.",
          folder_.string());
    }
    return {};
  }
  const SafetensorsFile file(own(kStateFile), "Go on with --from this folder, and another -o.");
  const JsonValue metadata = file.metadata();
  const JsonValue run = JsonValue::parse(metadata["run"].string().value_or(""),
                                         metadata.file_name(), "Give -o another folder.");
  if (run["version"].integer() != kVersion) run["version"].refuse("Use a newer tandem.");
  for (const auto& [flag, value] : settings(trainer)) {
    if (metadata[flag].string() == value) continue;
    fail(
        "{} holds a run with another {}. Resume it as it began, or go on from it with --from {} "
        "and another -o.",
        folder_.string(), flag, folder_.string());
  }
  if (metadata["limits"].string() != limits_) {
    log::warn("this run had other limits ({}), so its rate now follows the schedule for {}.",
              printable(metadata["limits"].string().value_or("")), limits_);
  }
  const ShardGroup& shards = trainer.draft().shards();
  for (const auto& [name, matrix] : trainer.state()) {
    shards.read_into(file.floats(name, shards.whole_rows(matrix), matrix.width()), matrix);
  }
  const int64_t steps = run["steps"].integer().value_or(-1);
  if (steps < 0 || steps > INT32_MAX) run["steps"].expect("a count");
  trainer.resume_at(steps);
  return {run["seconds"].number().value_or(0), read_log(steps)};
}

std::vector<Record> RunFolder::read_log(int64_t steps) const {
  std::vector<Record> records;
  if (!is_listed(own(kLogFile))) return records;
  std::istringstream lines(read_text_file(own(kLogFile), kMostLogBytes));
  for (std::string line; std::getline(lines, line);) {
    if (line.empty()) continue;
    const Record record =
        Record::from_json(JsonValue::parse(line, own(kLogFile).string(), "Delete it."));
    if (record.step <= steps) records.push_back(record);
  }
  return records;
}

// After a crash the log may be ahead of the state, and the draft behind it. Resuming repairs both.
void RunFolder::save(const Trainer& trainer, const RunProgress& progress) const {
  std::filesystem::create_directories(own(""));
  std::string log;
  for (const Record& record : progress.records) log += record.to_json() + "\n";
  replace_file(own(kLogFile), log);

  TensorWriter writer;
  const ShardGroup& shards = trainer.draft().shards();
  for (const auto& [name, matrix] : trainer.state()) {
    writer.add_floats(name, DType::f32, {shards.whole_rows(matrix), matrix.width()},
                      shards.rows_of(matrix));
  }
  std::map<std::string, std::string> metadata = settings(trainer);
  metadata["limits"] = limits_;
  metadata["run"] = fmt::format(R"({{"version":{},"steps":{},"seconds":{}}})", kVersion,
                                trainer.steps_done(), progress.seconds);
  writer.write(own(kStateFile), metadata);

  trainer.draft().save(folder_);
  replace_file(plot_file(), plot(progress.records));
}

}  // namespace tandem::train
