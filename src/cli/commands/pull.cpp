#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "hub/resolve.h"

namespace tandem::cli {
namespace {

class Pull : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("--json", json_, "Print the path as JSON");
  }

  void run() override {
    const std::string path = pull_model(model_);
    const nlohmann::json result{{"path", path}};
    print((json_ ? result.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) : path) +
          "\n");
  }

 private:
  std::string model_;
  bool json_ = false;
};

const Registration<Pull> kPull("pull", "Download or update a model, and print its path");

}  // namespace
}  // namespace tandem::cli
