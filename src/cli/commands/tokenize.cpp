#include <string>

#include "base/files.h"
#include "base/utf8.h"
#include "cli/command.h"
#include "hub/resolve.h"
#include "text/tokenizer.h"

namespace tandem::cli {
namespace {

constexpr size_t kMaxInputBytes = size_t{64} << 20;

class Tokenize : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add_model(model_);
    flags.add("--plain", plain_, "Neither add special tokens nor parse them in the text");
    flags.add("--json", json_, "Accepted as on other commands: the output is always JSON");
  }

  void run() override {
    const auto tokenizer = Tokenizer::load(resolve_model(model_, Need::tokenizer));
    // Every byte counts, a byte order mark and CRLF too: they have tokens of their own.
    const std::string text = read_standard_input(kMaxInputBytes);
    utf8::require_valid(text, "Standard input");
    std::string json = "[";
    for (const TokenId id :
         tokenizer->encode(text, {.add_special = !plain_, .parse_special = !plain_})) {
      if (json.size() > 1) json += ", ";
      json += std::to_string(id);
    }
    print(json + "]\n");
  }

 private:
  std::string model_;
  bool plain_ = false;
  bool json_ = false;
};

const Registration<Tokenize> kTokenize("tokenize",
                                       "Turn standard input into a JSON array of token ids");

}  // namespace
}  // namespace tandem::cli
