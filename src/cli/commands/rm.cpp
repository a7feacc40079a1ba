#include "base/byte_size.h"
#include "cli/command.h"
#include "hub/remove.h"
#include "json/writer.h"

namespace tandem::cli {
namespace {

class Remove : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("MODEL", models_, "Names that 'tandem list' has").required = true;
    flags.add("--json", json_, "Print a JSON object for each");
  }

  void run() override {
    for (const std::string& model : models_) {
      const auto [name, freed] = hub::remove_model(model, {});
      JsonWriter json;
      json.begin_object().key("version").integer(1).key("name").string(name);
      json.key("freed_bytes").integer(static_cast<int64_t>(freed)).end_object();
      print((json_ ? json.take()
                   : fmt::format("removed {}, which freed {}", name, format_bytes(freed))) +
            "\n");
    }
  }

 private:
  std::vector<std::string> models_;
  bool json_ = false;
};

const Registration<Remove> kRemove("rm", "Remove models from the Hugging Face cache");

}  // namespace
}  // namespace tandem::cli
