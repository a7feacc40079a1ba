#include "cli/learner.h"

#include <unistd.h>

#include <csignal>

#include "base/byte_size.h"
#include "base/files.h"
#include "base/log.h"
#include "engine/find_draft.h"
#include "hub/resolve.h"

namespace tandem::cli {
namespace {

// A client often sends its next request at once, so a shorter pause does not count as idle.
constexpr std::chrono::milliseconds kQuietTime(50);
constexpr uint64_t kMostWaitingBytes = uint64_t{256} << 20;

// These are what a file takes beside its hidden states.
constexpr uint64_t kHeaderBytes = 512;
constexpr uint64_t kTokenBytes = 9;

uint64_t stored_bytes(const ServedText& text) {
  return std::span(text.states).size_bytes() + kTokenBytes * text.tokens.size() + kHeaderBytes;
}

// Samples are cut so short that a folder of `most_bytes` holds enough of them for a round.
int longest_sample(const train::DatasetInfo& info, uint64_t most_bytes) {
  constexpr uint64_t kSamples = 64;
  constexpr uint64_t kFewestTokens = 32;
  constexpr uint64_t kMostTokens = 2048;
  const uint64_t each = kTokenBytes + sizeof(uint16_t) * (info.taps.size() + 1) * info.hidden_size;
  if (const uint64_t least = kSamples * (kHeaderBytes + kFewestTokens * each); most_bytes < least)
    fail("--learn-size holds too few requests to learn from. Raise it to at least {}.",
         format_enough_bytes(least));
  return static_cast<int>(std::min(kMostTokens, (most_bytes / kSamples - kHeaderBytes) / each));
}

}  // namespace

Learner::Learner(const LearnOptions& options, const std::string& model,
                 const std::optional<std::filesystem::path>& start, const EngineHost& host)
    : most_bytes_(options.most_bytes),
      target_(Checkpoint::open(resolve_model(model, Need::weights))),
      folder_(options.folder, *target_, model) {
  if (!host.device().packs.front()->is_standard())
    fail("--learn needs a standard CPU pack. Leave out --pack.");
  train::make_private_folder(options.folder);
  lock_.emplace(options.folder);
  folder_.prepare(host.device(),
                  start ? std::optional(resolve_model(*start, Need::weights)) : start);
  info_ = folder_.prepare_data();
  most_tokens_ = longest_sample(info_, most_bytes_);
  stock_ = folder_.trim_data(most_bytes_);
  learning_ = folder_.read_learning();

  const fleet::Pipe pipe = fleet::open_pipe();
  reports_ = pipe.reading;
  fleet::Process::Spec spec;
  spec.words = {std::filesystem::read_symlink("/proc/self/exe"),
                "draft",
                "learn",
                "--learn=" + options.folder.string(),
                fmt::format("--learn-size={}", most_bytes_),
                fmt::format("--threads={}", host.device().pool->size()),
                fmt::format("--pack={}", host.pack_name()),
                std::filesystem::absolute(resolve_model(model, Need::weights))};
  spec.output = pipe.writing;
  trainer_.emplace(spec);
  ::close(pipe.writing);
  ::close(trainer_->lifeline());
  log::info("learning from requests, which are kept in {}", folder_.data().string());
  DraftOptions usual;
  usual.head_wish = DraftOptions::HeadWish::welcome;
  find_draft(*target_, model, usual);
  if (usual.head) {
    log::warn(
        "--learn takes the place of this model's own prediction head, which may be faster. "
        "Compare the two with 'tandem draft eval'.");
  }
}

Learner::~Learner() {
  attach(nullptr);
  ::close(reports_);
}

bool Learner::has_draft() const {
  const std::lock_guard lock(mutex_);
  return learning_.has_draft;
}

std::string Learner::describe() const {
  const std::lock_guard lock(mutex_);
  return learning_.to_json(/*has_stopped=*/!trainer_);
}

void Learner::attach(Engine* engine) {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = engine == nullptr;
  }
  stop_wanted_.notify_one();
  if (thread_.joinable()) thread_.join();
  if (engine != nullptr) thread_ = std::thread([this, engine] { work(*engine); });
}

void Learner::set_busy(bool is_busy) {
  const std::lock_guard lock(mutex_);
  idle_since_ = is_busy ? std::nullopt : std::optional(Clock::now());
  if (is_busy && std::exchange(trainer_runs_, false) && trainer_) ::kill(trainer_->pid(), SIGSTOP);
}

void Learner::add(ServedText text) {
  const std::lock_guard lock(mutex_);
  if (!trainer_ || waiting_bytes_ + stored_bytes(text) > kMostWaitingBytes) return;
  waiting_bytes_ += stored_bytes(text);
  waiting_.push_back(std::move(text));
}

// All of its work waits until the server is idle.
void Learner::work(Engine& engine) {
  for (std::unique_lock lock(mutex_); !stopping_;) {
    const bool is_idle = idle_since_ && Clock::now() - *idle_since_ >= kQuietTime;
    std::optional<ServedText> text;
    if (is_idle && !waiting_.empty()) {
      waiting_bytes_ -= stored_bytes(text.emplace(std::move(waiting_.front())));
      waiting_.pop_front();
    }
    if (is_idle && trainer_ && !std::exchange(trainer_runs_, true))
      ::kill(trainer_->pid(), SIGCONT);
    lock.unlock();
    try {
      if (text) store(*text);
      if (is_idle) hear_trainer(engine);
    } catch (const std::exception& error) {
      if (std::exchange(last_fault_, error.what()) != error.what())
        log::warn("--learn: {}", error.what());
    }
    lock.lock();
    if (!text) stop_wanted_.wait_for(lock, kQuietTime / 2, [&] { return stopping_; });
  }
}

void Learner::store(const ServedText& text) {
  const bool was_deleted = !train::DatasetInfo::is_in(folder_.data());
  if (was_deleted) info_ = folder_.prepare_data();
  // The trainer may have made room.
  if (was_deleted || stock_.bytes + stored_bytes(text) > most_bytes_)
    stock_.bytes = folder_.trim_data().bytes;
  if (stock_.bytes + stored_bytes(text) > most_bytes_) return;
  folder_.write_sample(info_, stock_.next_sample++, text);
  stock_.bytes += stored_bytes(text);
}

void Learner::hear_trainer(Engine& engine) {
  if (!trainer_) return;
  if (!fleet::read_some(reports_, unread_)) {
    const std::lock_guard lock(mutex_);
    log::warn(
        "the draft's trainer ended with {}, so no more requests are kept. Restart the server to go "
        "on learning.",
        trainer_->wait().text());
    trainer_.reset();
  }
  if (!unread_.ends_with('\n')) return;
  // A draft that fails to load is tried again after the next round.
  has_newer_draft_ |= std::exchange(unread_, {}).find(kNewDraftLine) != std::string::npos;
  train::Learning learning = folder_.read_learning();
  if (has_newer_draft_ && !learning.rounds.empty()) {
    engine.take_up_draft(folder_.draft(), *target_);
    has_newer_draft_ = false;
    log::info("taking up a new draft: {:.2f} tokens a step on held-out requests",
              learning.rounds.back().acceptance_length);
  }
  const std::lock_guard lock(mutex_);
  learning_ = std::move(learning);
}

}  // namespace tandem::cli
