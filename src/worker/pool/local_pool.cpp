#include "worker/pool/local_pool.h"

#include <algorithm>

#include "base/log.h"
#include "hub/model_id.h"
#include "hub/remove.h"
#include "hub/resolve.h"
#include "serving/errors.h"

namespace tandem::worker {
namespace {

class ReadyListener final : public api::ChangeListener {
 public:
  explicit ReadyListener(std::function<void()> ready) : ready_(std::move(ready)) {}

  void on_done(const std::exception_ptr& /*failure*/) override { ready_(); }

 private:
  std::function<void()> ready_;
};

auto telling(api::ModelStore::Listener listener) {
  return [weak = std::move(listener)](const std::exception_ptr& failure) {
    if (const auto waiting = weak.lock()) waiting->on_done(failure);
  };
}

bool is_same_listing(const hub::LocalModel& a, const hub::LocalModel& b) {
  return a.path == b.path && a.aliases == b.aliases &&
         (a.source != hub::LocalModel::Source::ollama || a.modified == b.modified);
}

}  // namespace

LocalPool::LocalPool(http::EventLoop& loop, const WorkerOptions& options, api::ServedModel defaults,
                     const Loaders& loaders, std::function<void()> ready)
    : ModelPool(loop, options, {}, loaders, nullptr),
      loop_(loop),
      options_(options),
      defaults_(std::move(defaults)),
      first_scan_(std::make_shared<ReadyListener>(std::move(ready))),
      own_scan_(std::make_shared<ReadyListener>([] {})),
      scan_soon_(loop, [this] { rescan(own_scan_); }) {
  rescan(first_scan_);
}

// A model that reads its files as it runs is stuck once they change, and a scan retires it.
bool LocalPool::stuck() const {
  if (!ModelPool::stuck()) return false;
  scan_soon_.set({});
  return true;
}

void LocalPool::submit(serving::WorkQueue& queue, std::function<void()> work,
                       std::function<void(const std::exception_ptr&)> done) {
  const bool is_taken = queue.submit([this, work = std::move(work), done = std::move(done)] {
    std::exception_ptr failure;
    try {
      work();
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    loop_.post([this, done, failure] {
      --jobs_;
      done(failure);
    });
  });
  if (!is_taken)
    throw BusyError("Too many downloads are waiting. Try again when one has ended.", 10);
  ++jobs_;
}

// Requests that come during a scan share the next one.
void LocalPool::rescan(Listener listener) {
  if (!listener.expired()) next_scan_.push_back(std::move(listener));
  if (next_scan_.empty() || std::exchange(scanning_, true)) return;
  submit(
      scanner_, [this] { scan(); },
      [this, listeners = std::exchange(next_scan_, {})](const std::exception_ptr& failure) {
        scanning_ = false;
        for (const Listener& each : listeners) telling(each)(failure);
        rescan({});
      });
}

void LocalPool::pull(const std::string& name, Listener listener) {
  submit(downloaders_, [this, name, listener] { download(name, listener); }, telling(listener));
}

void LocalPool::remove(const std::string& name, Listener listener) {
  const auto work = [this, name] {
    try {
      log::info("removed {}", hub::remove_model(name, options_.model_folders).name);
    } catch (const hub::NoSuchModel& error) {
      throw serving::UnknownModel(error.what());
    } catch (const hub::NotOursToRemove& error) {
      throw RequestError(error.what());
    }
    scan();
  };
  submit(scanner_, work, telling(std::move(listener)));
}

void LocalPool::download(const std::string& name, const Listener& listener) {
  const std::vector<hub::LocalModel> before = hub::list_local_models(options_.model_folders);
  const hub::LocalModel* known = hub::find_local_model(before, name);
  std::filesystem::path path = known != nullptr ? known->path : "";
  if (known == nullptr || known->source == hub::LocalModel::Source::hub) {
    const hub::DownloadWatch watch([&](const hub::DownloadProgress& progress) {
      if (listener.expired()) fail("its client has gone.");
      loop_.post([listener, progress] {
        if (const auto waiting = listener.lock()) waiting->on_progress(progress);
      });
    });
    try {
      path = pull_from_hub(name);
    } catch (const UnreachableModel& error) {
      throw serving::UnknownModel(error.what());
    } catch (const Error& error) {
      throw RequestError(error.what());
    }
  }
  scan();
  const std::lock_guard lock(seen_mutex_);
  for (const auto& [own_name, seen] : seen_) {
    if (seen.files.path == path && !seen.fault.empty()) throw RequestError(seen.fault);
  }
}

// Only a model that is new or has changed is opened.
void LocalPool::scan() {
  const std::lock_guard lock(seen_mutex_);
  std::vector<hub::LocalModel> found = hub::list_local_models(options_.model_folders);
  std::vector<std::string> gone;
  std::erase_if(seen_, [&](const auto& entry) {
    const auto now = std::ranges::find(found, entry.first, &hub::LocalModel::name);
    if (now != found.end() && is_same_listing(*now, entry.second.files) &&
        !entry.second.stamp.changed_file())
      return false;
    gone.push_back(entry.first);
    return true;
  });
  std::vector<PoolMember> added;
  for (const hub::LocalModel& files : found) {
    if (seen_.contains(files.name)) continue;
    Seen& seen = seen_[files.name] = {files, ModelStamp({files.path}), ""};
    try {
      added.push_back(describe(files));
    } catch (const std::exception& error) {
      seen.fault = error.what();
      log::info("leaving out {}: {}", files.name, seen.fault);
    }
  }
  loop_.post([this, gone = std::move(gone), added = std::move(added)] {
    for (const std::string& name : gone) retire(name);
    for (const PoolMember& member : added) add(member);
  });
}

PoolMember LocalPool::describe(const hub::LocalModel& files) const {
  api::ServedModel named = defaults_;
  named.names = {files.name};
  named.aliases = files.aliases;
  named.is_removable = files.source == hub::LocalModel::Source::hub;
  named.source = files.name;
  named.loaded_at = files.modified;
  const HostedModel hosted(options_, std::move(named), files.path);
  api::ServedModel model = *hosted.served();
  if (model.type == &api::kTextModel) {
    model.tokenizer.reset();
    model.chat_template.reset();
  }
  return {std::move(model), false, files.path, hosted.memory()};
}

}  // namespace tandem::worker
