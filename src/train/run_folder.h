#pragma once

#include <filesystem>
#include <vector>

#include "train/trainer.h"

namespace tandem::train {

struct RunProgress {
  double seconds = 0;
  std::vector<Record> records;
};

// Where a run keeps its draft, and under training/ its state, log and plot. The state is one file,
// which is replaced atomically, so a run resumes from whichever checkpoint was last complete.
class RunFolder {
 public:
  static constexpr int kVersion = 1;

  // `schedule` must stay the same for the whole run. `limits` may change, to lengthen or shorten
  // it.
  RunFolder(std::filesystem::path folder, std::string schedule, std::string limits)
      : folder_(std::move(folder)), schedule_(std::move(schedule)), limits_(std::move(limits)) {}

  // Restores the trainer from the checkpoint, if there is one. Refuses a checkpoint with other
  // settings, and a folder that holds some other model.
  [[nodiscard]] RunProgress resume(Trainer& trainer) const;
  void save(const Trainer& trainer, const RunProgress& progress) const;

  [[nodiscard]] std::filesystem::path plot_file() const { return own("plot.svg"); }

 private:
  [[nodiscard]] std::filesystem::path own(const char* name) const {
    return folder_ / "training" / name;
  }
  [[nodiscard]] std::map<std::string, std::string> settings(const Trainer& trainer) const;
  [[nodiscard]] std::vector<Record> read_log(int64_t steps) const;

  std::filesystem::path folder_;
  std::string schedule_;
  std::string limits_;
};

}  // namespace tandem::train
