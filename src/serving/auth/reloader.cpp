#include "serving/auth/reloader.h"

#include <sys/stat.h>

#include <algorithm>
#include <utility>

#include "base/log.h"

namespace tandem::serving {
namespace {

using Paths = std::vector<std::filesystem::path>;

constexpr std::chrono::milliseconds kPollInterval{500};

// Links are followed, since Kubernetes and certbot replace a file by changing one.
std::string stamp_of(const Paths& files) {
  std::string stamp;
  for (const std::filesystem::path& file : files) {
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    stamp += fmt::format("{} {} {}.{};", status.st_ino, status.st_size, status.st_ctim.tv_sec,
                         status.st_ctim.tv_nsec);
  }
  return stamp;
}

}  // namespace

Reloader::Reloader(http::EventLoop& loop, ApiKeys keys, std::optional<http::TlsContext> tls)
    : timer_(loop, [this] { poll(); }) {
  sources_.push_back({"the API keys",
                      [keys] { return keys.file() ? Paths{*keys.file()} : Paths(); },
                      [keys]() mutable { keys.read_file(std::filesystem::path(*keys.file())); },
                      {},
                      {}});
  if (tls) {
    sources_.push_back(
        {"the certificate",
         [tls] { return Paths{tls->files().certificate, tls->files().key}; },
         [tls]() mutable { tls->become({tls->files().certificate, tls->files().key}); },
         {},
         {}});
  }
  for (Source& source : sources_) source.stamp_when_read = stamp_of(source.files());
  if (!keys.empty() || tls) timer_.set(kPollInterval);
}

void Reloader::take_up(Source& source) {
  const Paths files = source.files();
  // A pipe has given all that it had.
  const auto is_pipe = [](const std::filesystem::path& file) {
    std::error_code absent;
    return std::filesystem::is_other(file, absent);
  };
  if (files.empty() || std::ranges::any_of(files, is_pipe)) return;
  source.stamp_when_read = stamp_of(files);
  try {
    source.read();
    log::info("reloaded {}", source.what);
  } catch (const Error& error) {
    log::warn("keeping {} as before: {}", source.what, error.what());
  }
}

void Reloader::reload() {
  for (Source& source : sources_) take_up(source);
}

// A file is read only once it has stopped changing, or half of it might be taken for all.
void Reloader::poll() {
  for (Source& source : sources_) {
    const std::string stamp = stamp_of(source.files());
    if (std::exchange(source.last_stamp, stamp) == stamp && stamp != source.stamp_when_read)
      take_up(source);
  }
  timer_.set(kPollInterval);
}

}  // namespace tandem::serving
