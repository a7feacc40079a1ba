#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "api/backend.h"
#include "api/model_store.h"
#include "serving/offload.h"

namespace tandem::api {

struct OfferedModel {
  std::shared_ptr<const ServedModel> model;
  std::string_view status;  // This is empty unless the model is in a pool.
  uint64_t memory_bytes = 0;
  // If it stays idle, it is unloaded at this Unix time.
  std::optional<int64_t> expires_at = std::nullopt;
  int expected_context = 0;  // This is set for a language model that is not loaded.
};

// A worker's models: a single one, or a pool. It belongs to the loop's thread.
class ModelSource {
 public:
  // The callback gets the model, or else the reason why it could not be loaded.
  using Ready = std::function<void(ModelLease model, std::exception_ptr error)>;

  virtual ~ModelSource() = default;

  [[nodiscard]] virtual std::vector<OfferedModel> offered() const = 0;
  // Returns the model if the worker has only one, and null for a pool.
  [[nodiscard]] virtual ModelLease sole() const = 0;
  // Leases the model at `index` of offered(), or returns null if it cannot take a request now. In
  // that case the loop calls `ready` later, unless that has gone.
  virtual ModelLease lease(size_t index, std::weak_ptr<Ready> ready) = 0;

  // Unloads the model at `index` whenever it has been idle for this long, or with no time, only for
  // another's sake. A model that is pinned, or is the only one, stays.
  virtual void keep(size_t /*index*/, std::optional<http::Clock::duration> /*time*/) {}
  // Returns null unless the models are whichever are on this machine.
  [[nodiscard]] virtual ModelStore* store() { return nullptr; }
  // Tells whether the files of this open model are no longer those that it was read from.
  [[nodiscard]] virtual bool has_changed(size_t /*index*/) const { return false; }
  // Tells whether any model has stopped making progress.
  [[nodiscard]] virtual bool stuck() const = 0;
  // Returns the prompt keys of the prefixes that are cached for one tenant.
  [[nodiscard]] virtual std::vector<uint64_t> cached_prefixes(uint64_t publisher) const = 0;
  // Returns the body of /tandem/stats.
  [[nodiscard]] virtual std::string stats() const = 0;
};

// Returns the index of the model that has this name, if one has.
std::optional<size_t> find_model(std::string_view name, std::span<const OfferedModel> models);

// Returns the index of the model that a request means. Without a name, that is the only model of
// `type`. A null `type` matches any.
size_t choose_model(std::string_view name, const ModelType* type,
                    std::span<const OfferedModel> models);

// Throws unless the model is of `type`. A null `type` matches any model that has a tokenizer.
void check_model_type(const ServedModel& model, const ModelType* type);

// Calls `use` with the model that a request means, which must pass check_model_type(). If the model
// has to be loaded first, this returns a task to hold while waiting, and later errors go to
// `on_error`. Otherwise it returns null.
[[nodiscard]] std::shared_ptr<serving::Task> with_model(ModelSource& source, std::string_view name,
                                                        const ModelType* type,
                                                        std::function<void(const ModelLease&)> use,
                                                        serving::TaskHandle::OnError on_error);

}  // namespace tandem::api
