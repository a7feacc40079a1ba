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
    server::run_worker(
        options,
        {.text =
             [&](const Checkpoint& checkpoint, const EngineOptions& engine) {
               return host.load(checkpoint, options.model.source, engine);
             },
         .images = [&](auto model) { return host.load(std::move(model), options.model.source); }});
  }

 private:
  ServeFlags flags_;
};

const Registration<Serve> kServe("serve", "Serve a model over HTTP, with OpenAI's API");

}  // namespace
}  // namespace tandem::cli
