#include "gateway/gateway.h"

#include "cli/flags/gateway_flags.h"

namespace tandem::cli {
namespace {

class Gateway : public Command {
 public:
  void declare(Flags& flags) override { flags_.declare(flags); }
  void run() override {
    log::configure(flags_.log_options());
    gateway::run_gateway(flags_.options());
  }

 private:
  GatewayFlags flags_;
};

const Registration<Gateway> kGateway("gateway", "Put many servers behind one address");

}  // namespace
}  // namespace tandem::cli
