#include <string>

#include "base/files.h"
#include "cli/command.h"
#include "text/jinja/json_input.h"
#include "text/jinja/print.h"
#include "text/jinja/template.h"
#include "text/template_file.h"

namespace tandem::cli {
namespace {

constexpr size_t kMaxConversationBytes = size_t{32} << 20;

class Render : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--template", file_, "A Jinja chat template", "FILE").required = true;
    flags.add("--json", json_, "Print the prompt as a JSON string");
  }

  void run() override {
    const jinja::Template program(read_template_file(file_), file_);
    const auto variables =
        jinja::parse_variables(read_standard_input(kMaxConversationBytes), "Standard input");
    const jinja::Value prompt(program.render(variables));
    print(json_ ? std::string(to_json(prompt, {}).view()) + "\n" : prompt.view());
  }

 private:
  std::string file_;
  bool json_ = false;
};

const Registration<Render> kRender(
    "render", "Render a chat template with the JSON object of variables on standard input");

}  // namespace
}  // namespace tandem::cli
