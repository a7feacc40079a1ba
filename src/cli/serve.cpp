#include "cli/serve_flags.h"

namespace tandem::cli {
namespace {

class Serve : public Command {
 public:
  void declare(Flags& flags) override { flags_.declare(flags); }

  void run() override {
    server::WorkerOptions options = flags_.options();
    flags_.check_paths();
    EngineHost host(flags_.engine, EngineHost::Profiling::on_request);
    options.profiler = host.device().profiler;
    const auto load = [&](auto&&... what) {
      return host.load(std::forward<decltype(what)>(what)...);
    };
    server::run_worker(options, {.text = load,
                                 .encoder = load,
                                 .images = load,
                                 .usable_memory = host.memory_left(),
                                 .threads = host.device().pool});
  }

 private:
  ServeFlags flags_;
};

const Registration<Serve> kServe("serve", "Serve models over HTTP, with OpenAI's API");

}  // namespace
}  // namespace tandem::cli
