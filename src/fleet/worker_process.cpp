#include "fleet/worker_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/log.h"

namespace tandem::fleet {
namespace {

int open_log(const std::filesystem::path& file) {
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) fail("cannot write {}: {}.", printable(file.string()), errno_text(errno));
  return descriptor;
}

}  // namespace

WorkerProcess::WorkerProcess(http::EventLoop& loop, std::string name, Process::Spec spec,
                             const std::optional<std::filesystem::path>& log_file,
                             std::function<void()> changed)
    : name_(std::move(name)),
      changed_(std::move(changed)),
      deadline_(loop, [this] { process_->kill(); }) {
  const Pipe log = log_file ? Pipe{-1, open_log(*log_file)} : open_pipe();
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &log.writing, [](const int* descriptor) { ::close(*descriptor); });
  if (!log_file) log_.emplace(loop, log.reading, [this] { relay_log(); }).await_readable();
  spec.output = spec.errors = log.writing;
  spec.words.push_back(fmt::format("--ready-fd={}", Process::kLifeline));
  process_ = std::make_unique<Process>(spec);
  lifeline_.emplace(loop, process_->lifeline(), [this] { read_lifeline(); }).await_readable();
}

void WorkerProcess::stop(http::Clock::duration patience) {
  if (std::exchange(stopping_, true)) return;
  process_->ask_to_stop();
  deadline_.set(patience);
}

void WorkerProcess::read_lifeline() {
  if (!lifeline_) return;
  if (read_some(lifeline_->descriptor(), announcement_)) {
    lifeline_->await_readable();
    if (!announcement_.ends_with('\n')) return;
    std::istringstream(announcement_) >> http_url >> url;
    if (url.empty()) url = http_url;
  } else {
    exit = process_->wait();
    relay_log();
  }
  changed_();
}

void WorkerProcess::relay_log() {
  if (!log_) return;
  if (read_some(log_->descriptor(), unfinished_line_) && !exit) log_->await_readable();
  size_t start = 0;
  for (size_t end = 0; (end = unfinished_line_.find('\n', start)) != std::string::npos;
       start = end + 1) {
    // The worker has applied TANDEM_LOG itself.
    log::write(log::Level::always,
               fmt::format("[{}] {}", name_, unfinished_line_.substr(start, end - start)));
  }
  unfinished_line_.erase(0, start);
}

}  // namespace tandem::fleet
