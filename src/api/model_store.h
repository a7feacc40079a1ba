#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <string>

#include "hub/download_watch.h"

namespace tandem::api {

// Follows a change to the stored models, on the loop's thread.
class ChangeListener {
 public:
  virtual ~ChangeListener() = default;
  virtual void on_progress(const hub::DownloadProgress& /*progress*/) {}
  // The list of models already shows the change. `failure` is null if it succeeded.
  virtual void on_done(const std::exception_ptr& failure) = 0;
};

// Tells whether a server that answers a change in this way has a fixed list, lacks the model, or is
// another program.
inline bool is_unconcerned(int status) { return status == 404 || status == 405 || status == 409; }

// The models on a server's disk, or on those of a gateway's workers. No call waits, and a listener
// that has gone is not called.
class ModelStore {
 public:
  using Listener = std::weak_ptr<ChangeListener>;

  virtual ~ModelStore() = default;

  // Looks for models that have come, changed or gone.
  virtual void rescan(Listener listener) = 0;
  // The download stops if its listener goes.
  virtual void pull(const std::string& name, Listener listener) = 0;
  virtual void remove(const std::string& name, Listener listener) = 0;
};

}  // namespace tandem::api
