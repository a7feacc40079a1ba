#include "cli/flags/serve_flags.h"
#include "cli/habits/serve_line.h"

namespace tandem::cli {
namespace {

class Serve : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--config", config_, "A YAML file of flags, which the command line overrides",
              "FILE");
    flags_.declare(flags);
  }

  void rewrite(Arguments& arguments, const Flags& flags) override {
    arguments = translate_serve_line(arguments, flags, notes_);
  }

  void run() override {
    log::configure(flags_.log_options());
    for (const std::string& note : notes_) log::info("{}", note);
    if (!flags_.models.empty() && flags_.engine.follow_if_not_first(flags_.models.front())) return;
    worker::WorkerOptions options = flags_.options();
    flags_.check_paths();
    EngineHost host(flags_.engine, EngineHost::Profiling::on_request);
    options.profiler = host.device().profiler;
    options.pack = host.device().packs.front();
    if (const std::optional<LearnOptions> learn = flags_.learn_options()) {
      DraftOptions& draft = options.engine.draft;
      const auto learner =
          std::make_shared<Learner>(*learn, flags_.models.front(), draft.path, host);
      draft.learner = learner;
      draft.path = std::filesystem::absolute(learner->draft());
      draft.head_wish = DraftOptions::HeadWish::none;
    }
    const auto load = [&](auto&&... what) {
      return host.load(std::forward<decltype(what)>(what)...);
    };
    worker::run_worker(options, {.text = load,
                                 .encoder = load,
                                 .images = load,
                                 .speech = load,
                                 .usable_memory = host.memory_left(),
                                 .threads = host.device().pool});
  }

 private:
  std::string config_;  // It is only for the help, since rewrite() reads the file.
  ServeFlags flags_;
  std::vector<std::string> notes_;
};

const Registration<Serve> kServe("serve", "Serve models over HTTP, with OpenAI's API");

}  // namespace
}  // namespace tandem::cli
