#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/atomic_file.h"
#include "cli/flags/engine_flags.h"
#include "fleet/process.h"
#include "train/learn/learn_folder.h"

namespace tandem::cli {

inline constexpr uint64_t kUsualLearnBytes = uint64_t{4} << 30;
inline constexpr std::string_view kNewDraftLine = "a new draft";

struct LearnOptions {
  std::filesystem::path folder;
  uint64_t most_bytes = kUsualLearnBytes;
};

// The server's half of --learn. It stores what the engine serves, and has `tandem draft learn`
// train on that. A process can be stopped in the middle of a matmul, which a thread cannot.
class Learner final : public DraftLearner {
 public:
  // Make it on the main thread, and before the model loads, since forking a large process is slow.
  // `start` is the draft to begin with, if the folder has none.
  Learner(const LearnOptions& options, const std::string& model,
          const std::optional<std::filesystem::path>& start, const EngineHost& host);
  ~Learner() override;

  [[nodiscard]] std::filesystem::path draft() const { return folder_.draft(); }

  [[nodiscard]] bool has_draft() const override;
  [[nodiscard]] int most_tokens() const override { return most_tokens_; }
  void attach(Engine* engine) override;
  void set_busy(bool is_busy) override;
  void add(ServedText text) override;
  [[nodiscard]] std::string describe() const override;

 private:
  using Clock = std::chrono::steady_clock;

  void work(Engine& engine);
  void store(const ServedText& text);
  void hear_trainer(Engine& engine);

  uint64_t most_bytes_;
  int most_tokens_ = 0;
  std::unique_ptr<const Checkpoint> target_;
  train::LearnFolder folder_;
  std::optional<FolderLock> lock_;
  // Only the thread uses these.
  train::DatasetInfo info_;
  train::LearnFolder::Stock stock_;
  int reports_ = -1;
  std::string unread_;
  bool has_newer_draft_ = false;
  std::string last_fault_;

  mutable std::mutex mutex_;  // Guards the members below.
  std::condition_variable stop_wanted_;
  std::optional<fleet::Process> trainer_;
  bool trainer_runs_ = true;
  std::optional<Clock::time_point> idle_since_ = Clock::now();
  std::deque<ServedText> waiting_;
  uint64_t waiting_bytes_ = 0;
  train::Learning learning_;
  bool stopping_ = false;

  std::thread thread_;
};

}  // namespace tandem::cli
