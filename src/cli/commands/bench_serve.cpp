#include <nlohmann/json.hpp>

#include <algorithm>
#include <climits>

#include "base/environment.h"
#include "base/error.h"
#include "bench/provenance.h"
#include "bench/remote_server.h"
#include "cli/flags/bench_flags.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {
namespace {

constexpr int kSmallestUsualVocabulary = 32'000;

// The flags that name a server. The rival's start with "--rival-".
struct ServerFlags {
  std::optional<std::string> model;
  std::optional<std::string> api_key;
  std::optional<int64_t> pid;

  void declare(Flags& flags, const std::string& start) {
    flags.add(start + "model", model, "The name to ask for; by default the first listed", "NAME");
    flags.add(start + "api-key", api_key, "The key to send", "KEY");
    flags.add(start + "pid", pid, "The server's process, to report its memory and CPU time", "N");
  }

  bench::Target connect(const std::string& url, bool text_prompts, const std::string& key_prefix,
                        bench::Json& config) const {
    if (api_key && !std::ranges::all_of(*api_key, [](char c) { return c > ' ' && c <= '~'; })) {
      fail<UsageError>("an API key is printable ASCII with no spaces. Correct it.");
    }
    if (pid) bench::peak_resident_mib(std::to_string(*pid));  // Fails before the long run.
    const bench::RemoteServer server{url, api_key, text_prompts};
    const std::string name = model ? *model : server.find_model();
    config[key_prefix + "url"] = server.shown();
    config[key_prefix + "model"] = name;
    return server.target(name);
  }

  [[nodiscard]] std::function<double()> cpu_meter() const {
    if (!pid) return {};
    return [process = static_cast<int>(*pid)] { return bench::cpu_seconds(process); };
  }

  void add_memory(const std::string& key_prefix, bench::Json& memory) const {
    if (!pid) return;
    memory[key_prefix + "peak_allocated_mb"] = bench::peak_resident_mib(std::to_string(*pid));
  }
};

class BenchServe : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("URL", url_, "Any server of OpenAI's API; the default is http://127.0.0.1:8000");
    own_.declare(flags, "--");
    flags.add("--rival", rival_url_, "A second server, which takes turns with the first", "URL");
    rival_.declare(flags, "--rival-");
    flags.add("--vocab-size", vocabulary_, "Prompts' token ids stay below it: 32000 by default",
              "N");
    flags.add("--text-prompts", text_prompts_, "Send words, for a server that takes no token ids");
    bench_flags_.declare(flags);
  }

  void run() override {
    const bench::RaceOptions options = bench_flags_.options();
    if (!rival_url_ && (rival_.model || rival_.api_key || rival_.pid)) {
      fail<UsageError>("the --rival-* flags describe a second server. Name it with --rival URL.");
    }
    bench::Race race;
    race.vocabulary = kSmallestUsualVocabulary;
    read_count("--vocab-size", vocabulary_, 1, INT_MAX, race.vocabulary);
    if (!own_.api_key) own_.api_key = environment("TANDEM_API_KEY");

    const std::string rival_prefix(bench::kRivalPrefix);
    bench::Json config{{"benchmark", "serve"}, {"vocab_size", race.vocabulary}};
    if (text_prompts_) config["text_prompts"] = true;
    race.own = own_.connect(url_, text_prompts_, "", config);
    if (rival_url_) race.rival = rival_.connect(*rival_url_, text_prompts_, rival_prefix, config);
    race.own_cpu = own_.cpu_meter();
    race.rival_cpu = rival_.cpu_meter();
    bench::Json result = bench::run_race(race, options, bench::provenance("unknown"), config);
    own_.add_memory("", result["memory"]);
    rival_.add_memory(rival_prefix, result["memory"]);
    bench_flags_.report(result, bench::describe_race(result));
  }

 private:
  std::string url_ = "http://127.0.0.1:8000";
  std::optional<std::string> rival_url_;
  ServerFlags own_;
  ServerFlags rival_;
  std::optional<int64_t> vocabulary_;
  bool text_prompts_ = false;
  BenchFlags bench_flags_;
};

const Registration<BenchServe> kBenchServe(
    "bench serve", "Measure a server's throughput and latency, or race two of them");

}  // namespace
}  // namespace tandem::cli
