#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "api/served_model.h"
#include "models/checkpoint.h"
#include "worker/kinds/model_runner.h"
#include "worker/model_stamp.h"

namespace tandem::worker {

class Metrics;
struct Loaders;
struct WorkerOptions;

// A model's files, while its kind is found and they are checked.
class ModelFiles {
 public:
  explicit ModelFiles(std::filesystem::path path) : path_(std::move(path)), stamp_({path_}) {}

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const ModelStamp& stamp() const { return stamp_; }
  // Counts another file or folder, such as a draft, among the model's.
  void add(const std::filesystem::path& path) { stamp_.add(path); }
  // Reads the headers when it is first called, and throws if the files are no checkpoint.
  [[nodiscard]] const Checkpoint& checkpoint();
  // Most of these are known only if checkpoint() has been called.
  [[nodiscard]] api::ModelFacts facts(std::optional<int64_t> most_context) const;

 private:
  std::filesystem::path path_;
  ModelStamp stamp_;
  std::shared_ptr<const Checkpoint> checkpoint_;
};

struct MemoryNeed {
  uint64_t least = 0;
  uint64_t usual = 0;  // If this is more, a pool tries to give the model this much.
  bool grows = false;  // The model fills whatever budget it is given, as a KV cache does.
  // If `least` can never be had, the model still runs with this much, and reads weights from disk.
  uint64_t from_disk = least;
  // For a language model, this estimates the context that a budget gives it.
  std::function<int(uint64_t budget)> context_within = nullptr;
};

struct LoadContext {
  std::shared_ptr<const api::ServedModel> model;
  const Loaders& loaders;
  uint64_t budget;
  Metrics& metrics;  // It outlives the runner.

  // Throws unless `bytes` are within the budget.
  void require_memory(uint64_t bytes) const;
};

// A model whose files have been checked, and whose weights have not been read.
struct OpenedModel {
  MemoryNeed memory;
  // A pool may call this many times, on any thread.
  std::function<std::unique_ptr<ModelRunner>(const LoadContext& context)> load;
};

// The groups of `tandem serve`'s flags that only some kinds of model take.
struct FlagGroups {
  bool text = false;        // These include --weights and --max-model-len.
  bool generation = false;  // These include --draft and --cache-dir.
  bool images = false;
};

// A kind says how a worker serves the models of one type.
struct ModelKind {
  const api::ModelType* type;
  FlagGroups takes;
  bool (*recognizes)(ModelFiles& files);
  // Checks the files, and fills in what they say of `model`. `options` outlives the result.
  OpenedModel (*open)(ModelFiles& files, const WorkerOptions& options, api::ServedModel& model);
};

std::span<const ModelKind> model_kinds();

// Returns the first of the worker's kinds that recognizes the files. If they are its only model's,
// a flag that the kind does not take is a UsageError.
const ModelKind& find_kind(ModelFiles& files, const WorkerOptions& options);

}  // namespace tandem::worker
