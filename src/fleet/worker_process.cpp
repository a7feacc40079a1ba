#include "fleet/worker_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <sstream>
#include <utility>

#include "base/error.h"
#include "base/log_record.h"
#include "fleet/mpirun.h"

namespace tandem::fleet {
namespace {

constexpr std::chrono::seconds kTimeForMpirunToEnd{10};

int open_log(const std::filesystem::path& file) {
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) fail("cannot write {}: {}.", printable(file.string()), errno_text(errno));
  return descriptor;
}

}  // namespace

WorkerProcess::WorkerProcess(http::EventLoop& loop, std::string name, Process::Spec spec, int ranks,
                             const std::optional<std::filesystem::path>& log_file,
                             std::function<void()> changed)
    : loop_(loop),
      name_(std::move(name)),
      ranks_(ranks),
      changed_(std::move(changed)),
      deadline_(loop, [this] { process_->kill(); }) {
  const Pipe log = log_file ? Pipe{-1, open_log(*log_file)} : open_pipe();
  const std::unique_ptr<const int, void (*)(const int*)> closer(
      &log.writing, [](const int* descriptor) { ::close(*descriptor); });
  if (!log_file) log_.emplace(loop, log.reading, [this] { relay_log(); }).await_readable();
  spec.output = spec.errors = log.writing;
  spec.words.push_back(
      fmt::format("--ready-fd={}", ranks > 1 ? STDOUT_FILENO : Process::kLifeline));
  process_ = std::make_unique<Process>(ranks > 1 ? under_mpirun(spec, ranks) : spec);
  if (ranks == 1) pids_ = {process_->pid()};
  lifeline_.emplace(loop, process_->lifeline(), [this] { read_lifeline(); }).await_readable();
}

void WorkerProcess::stop(http::Clock::duration patience) {
  if (std::exchange(stopping_, true)) return;
  deadline_.set(patience);
  // On SIGTERM mpirun would kill the ranks, whereas rank 0 drains and then ends the others.
  const pid_t first = ranks_ > 1 && !url.empty() ? find_ranks(process_->pid(), ranks_).front() : 0;
  if (first != 0) {
    ::kill(first, SIGTERM);
  } else {
    process_->ask_to_stop();
  }
}

void WorkerProcess::pin(std::vector<std::vector<int>> cpus_by_rank) {
  cpus_by_rank_ = std::move(cpus_by_rank);
  apply_pins();
}

void WorkerProcess::apply_pins() const {
  for (size_t rank = 0; rank < std::min(pids_.size(), cpus_by_rank_.size()); ++rank) {
    pin_threads(pids_[rank], cpus_by_rank_[rank]);
  }
}

void WorkerProcess::read_lifeline() {
  if (!lifeline_) return;
  if (read_some(lifeline_->descriptor(), announcement_)) {
    lifeline_->await_readable();
    if (!announcement_.ends_with('\n')) return;
    std::istringstream lines(std::exchange(announcement_, {}));
    for (std::string line; std::getline(lines, line);) read_line(line);
  } else {
    exit = process_->wait();
    relay_log();
  }
  changed_();
}

void WorkerProcess::read_line(const std::string& line) {
  if (!url.empty() || !line.starts_with("http://")) {  // mpirun's own output comes this way too.
    log::relay(name_, line);
    return;
  }
  std::istringstream(line) >> http_url >> url;
  if (url.empty()) url = http_url;
  if (ranks_ == 1) return;
  pids_ = find_ranks(process_->pid(), ranks_);
  if (std::ranges::count(pids_, 0) > 0) {
    pids_.clear();
    on_rank_ended();
  }
  apply_pins();
  watch_ranks();
}

// mpirun ends up to 2 s after a rank does, and requests would spend all their retries meanwhile.
void WorkerProcess::watch_ranks() {
  for (const pid_t pid : pids_) {
    const int end = open_pidfd(pid);
    if (end < 0) continue;
    rank_ends_.emplace_back(loop_, end, [this] { on_rank_ended(); }).await_readable();
  }
}

void WorkerProcess::on_rank_ended() {
  if (std::exchange(lost_a_rank_, true)) return;
  if (!stopping_) deadline_.set(kTimeForMpirunToEnd);
  changed_();
}

void WorkerProcess::relay_log() {
  if (!log_) return;
  if (read_some(log_->descriptor(), unfinished_line_) && !exit) log_->await_readable();
  size_t start = 0;
  for (size_t end = 0; (end = unfinished_line_.find('\n', start)) != std::string::npos;
       start = end + 1) {
    last_line = unfinished_line_.substr(start, end - start);
    log::relay(name_, last_line);
  }
  unfinished_line_.erase(0, start);
}

}  // namespace tandem::fleet
