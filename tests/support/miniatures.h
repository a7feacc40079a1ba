#pragma once

#include <memory>
#include <string>

#include <algorithm>
#include "engine/engine.h"
#include "support/files.h"
#include "support/packs.h"

namespace tandem::testing {

inline std::filesystem::path miniature_path(const std::string& name) {
  return source_dir() / "tests/data/miniatures" / name;
}

inline std::vector<std::string> miniature_names() {
  std::vector<std::string> names;
  for (const auto& folder : std::filesystem::directory_iterator(miniature_path("")))
    names.push_back(folder.path().filename());
  std::ranges::sort(names);
  return names;
}

// One of the tiny models that transformers saved, ready to run.
struct Miniature {
  explicit Miniature(const std::string& name, const EngineOptions& options = {},
                     const PackPtr& pack = fastest_pack(), uint64_t memory = uint64_t{1} << 30)
      : engine(*Checkpoint::open(miniature_path(name)), name, options, {{pack}, &pool}, memory) {}

  ThreadPool pool{2};
  Engine engine;
};

inline EngineOptions with_formats(WeightFormat weights, tandem_type kv) {
  EngineOptions options;
  options.model = {weights, kv};
  return options;
}

}  // namespace tandem::testing
