#include "train/data/collect.h"

#include <algorithm>
#include <deque>
#include <list>
#include <utility>

#include "base/log.h"
#include "base/progress_bar.h"
#include "train/matrix.h"

namespace tandem::train {
namespace {

class Collector {
 public:
  Collector(Engine& engine, std::span<const FilePrompt> prompts, const CollectOptions& options)
      : engine_(engine), prompts_(prompts), options_(options) {
    for (size_t number = 0; number < prompts.size(); ++number) take_stock(number);
    result_.resumed = result_.samples;
    tokens_before_ = result_.tokens;
    if (result_.resumed > 0 && !options.most_bytes) {
      log::info("resuming: {} of the {} prompts are done", result_.resumed, prompts.size());
    }
  }

  CollectResult finish() {
    ProgressBar bar(done());
    while (options_.interrupted == nullptr || !*options_.interrupted) {
      // A finished reply that is waiting for KV pages goes before new prompts.
      while (!answered_.empty() && store(answered_.front())) {
        answered_.pop_front();
        bar.show(
            done(),
            fmt::format("{} samples, {} tokens, {:.0f} tokens/s", result_.samples, result_.tokens,
                        static_cast<double>(result_.tokens - tokens_before_) / seconds()));
      }
      if (answered_.empty()) start_more();
      if (running_.empty() && answered_.empty()) break;
      bell_.wait_for(std::chrono::milliseconds(100));
      running_.remove_if([&](Running& one) { return take_events(one); });
    }
    return result_;
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct Running {
    Sample sample;
    int64_t line;
    std::unique_ptr<Generation> generation;
  };

  [[nodiscard]] double seconds() const {
    return std::chrono::duration<double>(Clock::now() - start_).count();
  }

  [[nodiscard]] double done() const {
    return std::max(static_cast<double>(result_.samples) / static_cast<double>(prompts_.size()),
                    options_.seconds ? seconds() / *options_.seconds : 0);
  }

  void count(const Sample& sample) {
    ++result_.samples;
    result_.tokens += sample.length();
    result_.reply_tokens += std::ranges::count(sample.loss_mask, 1);
  }

  void take_stock(size_t number) {
    const std::filesystem::path file = Sample::file_for(options_.folder, number);
    if (!is_listed(file)) {
      waiting_.push_back(number);
      return;
    }
    const Sample sample = Sample::read(file, engine_.model().info().vocab_size);
    const auto prompt = std::span(sample.tokens).first(std::ranges::count(sample.loss_mask, 0));
    if (!std::ranges::equal(prompt, prompts_[number].tokens)) {
      fail(
          "{} holds another prompt than line {}. Add new prompts at the end of the file, or give "
          "-o another folder.",
          file.string(), prompts_[number].line);
    }
    if (!ends_as_new_one_would(sample, std::ssize(prompt))) {
      fail("{} was collected with another -n. Resume with that one, or give -o another folder.",
           file.string());
    }
    count(sample);
  }

  // Data of version 1 records no settings, but its replies show their limit.
  [[nodiscard]] bool ends_as_new_one_would(const Sample& sample, int64_t prompt_tokens) const {
    const GenerationRequest& request = options_.request;
    if (!options_.info.settings.empty() || !request.max_tokens) return true;
    const int64_t reply_tokens = sample.length() - prompt_tokens;
    if (reply_tokens >= *request.max_tokens) return reply_tokens == *request.max_tokens;
    return std::ranges::count(request.end_tokens, sample.tokens.back()) > 0 ||
           sample.length() >= engine_.context_length();
  }

  [[nodiscard]] bool has_room_for(int64_t prompt_tokens) const {
    constexpr int64_t kHeaderTokens = 2;  // A file's header is smaller than this many tokens.
    if (!options_.most_bytes) return true;
    const int64_t reply = options_.request.max_tokens.value_or(engine_.context_length());
    int64_t tokens = result_.tokens + (result_.samples + 1) * kHeaderTokens + prompt_tokens + reply;
    for (const Running& one : running_)
      tokens += std::ranges::count(one.sample.loss_mask, 0) + reply + kHeaderTokens;
    const int64_t token_bytes =
        2 * options_.info.states_per_token() * options_.info.hidden_size + 9;
    return std::cmp_less_equal(tokens * token_bytes, *options_.most_bytes);
  }

  void start_more() {
    if (options_.seconds && seconds() >= *options_.seconds) return;
    for (; !waiting_.empty() && std::ssize(running_) < options_.batch; waiting_.pop_front()) {
      const size_t number = waiting_.front();
      const auto& [line, tokens] = prompts_[number];
      result_.is_full = !has_room_for(std::ssize(tokens));
      if (result_.is_full) return;
      GenerationRequest request = options_.request;
      request.prompt = tokens;
      request.sampling.seed += number;
      running_.push_back(
          {{Sample::file_for(options_.folder, number), tokens, std::vector<uint8_t>(tokens.size())},
           line,
           engine_.start({std::move(request)}, [this] { bell_.ring(); })});
    }
  }

  // Returns true once the reply has ended.
  bool take_events(Running& running) {
    for (const GenerationEvent& event : running.generation->take()) {
      if (const auto* token = std::get_if<GeneratedToken>(&event.content)) {
        running.sample.tokens.push_back(token->id);
        running.sample.loss_mask.push_back(1);
      } else if (const auto* summary = std::get_if<GenerationSummary>(&event.content)) {
        if (summary->finish_reason == FinishReason::error) {
          fail("the prompt of line {}: {}", running.line, summary->error);
        }
        result_.cut_off += summary->finish_reason == FinishReason::length ? 1 : 0;
        answered_.push_back(std::move(running.sample));
        return true;
      }
    }
    return false;
  }

  // Hidden states come from a separate pass, because generation skips cached tokens.
  bool store(const Sample& sample) {
    const int64_t each = options_.info.states_per_token();
    const Matrix states(sample.length() * each, options_.info.hidden_size);
    const auto keep = [&](int first, std::span<const Rows> taps) {
      for (int64_t tap = 0; tap < each; ++tap) {
        for (int row = 0; row < taps[tap].count; ++row) {
          std::ranges::copy(taps[tap][row], states[(first + row) * each + tap].begin());
        }
      }
    };
    if (!engine_.read_taps(sample.tokens, keep)) return false;
    sample.write(options_.info, rows_of(states));
    count(sample);
    return true;
  }

  Engine& engine_;
  std::span<const FilePrompt> prompts_;
  const CollectOptions& options_;
  Clock::time_point start_ = Clock::now();
  CollectResult result_;
  int64_t tokens_before_ = 0;
  Wakeup bell_;
  std::deque<size_t> waiting_;
  std::list<Running> running_;
  std::deque<Sample> answered_;
};

}  // namespace

CollectResult collect(Engine& engine, std::span<const FilePrompt> prompts,
                      const CollectOptions& options) {
  return Collector(engine, prompts, options).finish();
}

}  // namespace tandem::train
