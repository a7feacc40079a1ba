#include <string>

#include "base/files.h"
#include "cli/command.h"
#include "text/jinja/json_input.h"
#include "text/jinja/template.h"

namespace tandem::cli {
namespace {

constexpr size_t kMaxInputBytes = size_t{32} << 20;

class Render : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--template", file_, "A Jinja chat template", "FILE").required = true;
  }

  void run() override {
    const auto program = jinja::Template::from_file(file_);
    const auto variables =
        jinja::parse_variables(read_standard_input(kMaxInputBytes), "Standard input");
    print(program.render(variables).view());
  }

 private:
  std::string file_;
};

const Registration<Render> kRender(
    "render", "Render a chat template with the JSON object of variables on standard input");

}  // namespace
}  // namespace tandem::cli
