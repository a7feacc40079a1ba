#include <sched.h>

#include <fstream>
#include <thread>

#include "base/log.h"
#include "cli/flags/engine_flags.h"
#include "cli/flags/flag_values.h"
#include "cli/learner.h"
#include "hub/resolve.h"
#include "train/learn/round.h"

namespace tandem::cli {
namespace {

// Whatever else runs gets the CPU first, and is the last to be killed for memory.
void give_way() {
  const sched_param none{};
  ::sched_setscheduler(0, SCHED_IDLE, &none);
  std::ofstream("/proc/self/oom_score_adj") << 1000;
}

class DraftLearn : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("--learn", folder_, "The folder that a server adds its traffic to", "DIR").required =
        true;
    flags.add("--learn-size", size_, "The most traffic to keep there: 4G by default", "SIZE");
    engine_flags_.declare_machine(flags);
  }

  void run() override {
    uint64_t most_bytes = kUsualLearnBytes;
    read_size("--learn-size", size_, most_bytes);
    give_way();
    const EngineHost host(engine_flags_);
    const auto target = Checkpoint::open(resolve_model(model_, Need::weights));
    const train::LearnFolder folder(folder_, *target, model_);
    if (!folder.is_whole())
      fail("{0} is no server's folder. Use 'tandem serve --learn {0}'.", folder_);
    std::optional<std::filesystem::file_time_type> exhausted;
    for (std::chrono::seconds pause(0);; std::this_thread::sleep_for(pause)) {
      try {
        // Listing thousands of samples each second would keep an idle machine awake.
        const std::filesystem::file_time_type changed = folder.last_change();
        const bool is_idle = changed == exhausted || !take_turn(folder, host.device(), most_bytes);
        exhausted = is_idle ? std::optional(changed) : std::nullopt;
        pause = std::chrono::seconds(is_idle ? 1 : 0);
      } catch (const std::exception& error) {
        log::warn("the draft could not learn, and tries again in a minute: {}", error.what());
        pause = std::chrono::minutes(1);
      }
    }
  }

 private:
  // Returns false if there was nothing to do.
  static bool take_turn(const train::LearnFolder& folder, const Device& device,
                        uint64_t most_bytes) {
    constexpr size_t kMostRounds = 200;
    if (!folder.is_whole()) folder.prepare(device);
    // The server adds nothing to a full folder, so this leaves room for newer traffic.
    const train::LearnFolder::Stock stock = folder.trim_data(most_bytes / 4 * 3);
    train::Learning learning = folder.read_learning();
    if (!train::round_is_due(learning, stock)) return false;
    train::Round round;
    try {
      round = train::run_round(folder, learning, stock, device);
    } catch (const Error&) {
      if (folder.trim_data().samples < stock.samples) return false;  // A user deleted them.
      throw;
    }
    learning.has_draft |= round.is_taken_up;
    learning.next_sample = stock.next_sample;
    if (learning.rounds.size() >= kMostRounds) learning.rounds.erase(learning.rounds.begin());
    learning.rounds.push_back(round);
    folder.write(learning);
    print(round.is_taken_up ? fmt::format("{}\n", kNewDraftLine) : "no better draft\n");
    return true;
  }

  std::string model_;
  std::string folder_;
  std::optional<std::string> size_;
  EngineFlags engine_flags_;
};

const Registration<DraftLearn> kDraftLearn(
    "draft learn", "Keep training on a server's traffic; 'serve --learn' runs this itself");

}  // namespace
}  // namespace tandem::cli
