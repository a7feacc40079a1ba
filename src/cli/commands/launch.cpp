#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/log.h"
#include "base/temporary_folder.h"
#include "cli/flags/engine_flags.h"
#include "cli/launch/agent_server.h"

namespace tandem::cli {
namespace {

constexpr int kLeastUsefulContext = 32'768;

volatile std::sig_atomic_t agent_pid = 0;

// The terminal's signals are the agent's, and the server must outlast it.
int run_agent(const fleet::Process::Spec& spec) {
  fleet::Process agent(spec);
  agent_pid = agent.pid();
  for (const int signal : {SIGINT, SIGQUIT}) std::signal(signal, SIG_IGN);
  for (const int signal : {SIGTERM, SIGHUP})
    std::signal(signal, [](int) { ::kill(agent_pid, SIGTERM); });
  const fleet::Process::Exit exit = agent.wait();
  for (const int signal : {SIGINT, SIGQUIT, SIGTERM, SIGHUP}) std::signal(signal, SIG_DFL);
  ::close(agent.lifeline());
  return exit.signal != 0 ? 128 + exit.signal : exit.status;
}

class LaunchAgent : public Command {
 public:
  void declare(Flags& flags) override {
    Flags::Flag& agent =
        flags.add("AGENT", agent_, "The agent to run. Arguments after -- are its own");
    agent.required = true;
    for (const CodingAgent& each : coding_agents()) agent.choices.emplace_back(each.program);
    flags.add_model(model_);
    flags.add("--url", url_, "Use this server, in place of finding or starting one", "URL");
    flags.add("--api-key", key_, "Its key; or TANDEM_API_KEY", "KEY");
    engine_.declare(flags);
  }

  std::vector<std::string>* tail() override { return &agent_words_; }

  void rewrite(Arguments& arguments, const Flags& flags) override {
    for (const auto& [flag, values] : arguments) {
      const Flags::Flag* known = flags.find(flag);
      if (known == nullptr || flag == "--url" || flag == "--api-key") continue;
      server_flags_.push_back(known->main_name() + (values.empty() ? "" : "=" + values.front()));
    }
  }

  void run() override {
    // This would skip the destructors, so it comes after them.
    if (const int status = launch(); status != 0)
      std::exit(status);  // NOLINT(concurrency-mt-unsafe)
  }

 private:
  int launch() {
    const CodingAgent& agent = *std::ranges::find(coding_agents(), agent_, &CodingAgent::program);
    if (!fleet::is_on_path(agent.program))
      fail("there is no '{}' in PATH. Install it with '{}'.", agent.program, agent.how_to_install);
    if (url_ && !server_flags_.empty())
      fail<UsageError>("{} is for a server that this starts. Leave it or --url out.",
                       server_flags_.front());
    static_cast<void>(engine_.options());
    engine_.check();
    if (!key_) key_ = environment("TANDEM_API_KEY");

    std::optional<AgentBackend> backend;
    if (url_) backend = backend_at(*url_, key_, model_);
    if (!url_ && server_flags_.empty()) backend = find_own_backend(key_, model_);
    std::optional<AgentServer> server;
    if (!backend) backend = server.emplace(model_, server_flags_).backend();
    log::info("running {} on {} at {}, with a context of {} tokens", agent.program,
              printable(backend->model, 200), backend->url, backend->context);

    if (backend->context < kLeastUsefulContext) {
      log::warn("an agent's first prompt may not fit. Use a model with a context of {} or more.",
                kLeastUsefulContext);
    }

    const TemporaryFolder folder;
    fleet::Process::Spec spec;
    spec.words = {agent_};
    spec.kind = fleet::Process::Kind::foreign;
    // A proxy would get the prompts, and could not reach the server.
    const std::string direct =
        environment("no_proxy").value_or(environment("NO_PROXY").value_or("localhost"));
    if (direct != "*")
      spec.environment["no_proxy"] = spec.environment["NO_PROXY"] = direct + ",127.0.0.1";
    agent.configure(*backend, folder.path(), spec);
    spec.words.insert(spec.words.end(), agent_words_.begin(), agent_words_.end());
    return run_agent(spec);
  }

  std::string agent_;
  std::string model_;
  std::optional<std::string> url_;
  std::optional<std::string> key_;
  EngineFlags engine_;
  std::vector<std::string> server_flags_;
  std::vector<std::string> agent_words_;
};

const Registration<LaunchAgent> kLaunch("launch", "Run Claude Code, Codex or aider on a model");

}  // namespace
}  // namespace tandem::cli
