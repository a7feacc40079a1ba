#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "serving/role.h"

// What a fleet file says, with its defaults filled in.
namespace tandem::fleet {

using serving::Role;

enum class Mode : uint8_t { http, grpc };

constexpr std::string_view mode_name(Mode mode) { return mode == Mode::http ? "http" : "grpc"; }

struct Resources {
  int64_t gpus = 0;
  int64_t cores = 0;  // With 0, a worker shares the machine.
  uint64_t memory = 0;

  auto operator<=>(const Resources&) const = default;
};

// A flag of `tandem serve` or `tandem gateway`.
struct Setting {
  std::string flag;                 // For example, "--max-model-len".
  std::vector<std::string> values;  // Empty for a flag that takes none.
  int line = 0;
  bool names_file = false;

  [[nodiscard]] std::string key() const;  // For example, "max_model_len".
};

using Settings = std::vector<Setting>;

// Returns null if the flag is not set.
const Setting* find_setting(const Settings& settings, std::string_view flag);

// Sets a flag, replacing any value that it had.
void put_setting(Settings& settings, const std::string& flag, std::string value);

// Returns the settings as command-line arguments.
std::vector<std::string> words_of(const Settings& settings);

// A model at one `tp`. A fleet has one of these for each `tp` that it runs the model with.
struct ModelSpec {
  std::string name;
  std::string source;
  Resources each;  // The resources of each rank. Its memory is 0 until it is known.
  Settings settings;
  int line = 0;
  int tp = 1;  // The number of ranks that each worker is split over.

  [[nodiscard]] Resources per_worker() const;
  // The names that requests may use.
  [[nodiscard]] std::vector<std::string> served_names() const;
  [[nodiscard]] bool runs_on_gpu() const;
};

struct WorkerKind {
  std::string model;
  Mode mode = Mode::http;
  Role role = Role::regular;
  int tp = 1;

  [[nodiscard]] bool runs(const ModelSpec& spec) const {
    return model == spec.name && tp == spec.tp;
  }
  auto operator<=>(const WorkerKind&) const = default;
};

struct Need {
  WorkerKind kind;
  int count = 0;
  int line = 0;  // The first entry that asks for it.
};

struct OutsideServer {
  std::string url;
  std::string key_variable;  // The environment variable with its key. It may be empty.
};

struct Profile {
  std::string name;
  std::vector<Need> needs;  // Each kind appears once, with a count above 0.
  std::vector<OutsideServer> outside;

  [[nodiscard]] int count_of(const WorkerKind& kind) const;
};

struct Fleet {
  std::vector<ModelSpec> models;
  std::vector<Profile> profiles;  // There is at least one.
  Settings gateway;
  int gateway_line = 1;

  [[nodiscard]] const ModelSpec& model(const WorkerKind& kind) const;
  // An unknown name is a RequestError.
  [[nodiscard]] const Profile& profile(std::string_view name) const;
};

// One reading of the fleet file, and the program that runs its workers.
struct Revision {
  Fleet fleet;
  std::string program;
  int roll = 0;  // The workers of an earlier roll are replaced, whatever their settings.
};
using RevisionPtr = std::shared_ptr<const Revision>;

// Returns the arguments of `tandem` that start a worker or each of its ranks, except for its
// address.
std::vector<std::string> serve_words(const ModelSpec& model, Role role);

}  // namespace tandem::fleet
