// text_probe MODEL: gives the Python tests what no command shows. Standard input is a list of jobs,
// {"encode": text}, {"pair": [text, text]}, {"decode": ids} or {"chat": variables, "template":
// optional file}, and standard output is the list of their results. A refused request gives
// {"error": message}.

#include <iostream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/chat_template.h"
#include "text/detokenizer.h"

namespace tandem {
namespace {

using Json = nlohmann::ordered_json;

// The ids and the token types.
Json encode_pair(const Json& texts, const Tokenizer& tokenizer) {
  std::vector<TokenId> ids;
  std::vector<int> types;
  const auto append = [&](const std::vector<TokenId>& part, int type) {
    ids.insert(ids.end(), part.begin(), part.end());
    types.resize(ids.size(), type);
  };
  const PairFrame& frame = tokenizer.pair_frame();
  append(frame.before, 0);
  append(tokenizer.encode(texts[0].get<std::string>(), {.add_special = false}), 0);
  append(frame.between, 0);
  append(tokenizer.encode(texts[1].get<std::string>(), {.add_special = false}), frame.second_type);
  append(frame.after, frame.second_type);
  return Json::array({ids, types});
}

Json perform(const Json& job, const std::shared_ptr<const Tokenizer>& tokenizer) {
  if (job.contains("encode")) return tokenizer->encode(job["encode"].get<std::string>());
  if (job.contains("pair")) return encode_pair(job["pair"], *tokenizer);
  if (job.contains("decode")) {
    Detokenizer detokenizer(*tokenizer);
    std::string text;
    for (const Json& id : job["decode"]) text += detokenizer.push(id.get<TokenId>());
    return text + detokenizer.finish();
  }
  const ChatTemplate chat =
      job.contains("template")
          ? ChatTemplate::from_file(job["template"].get<std::string>(), tokenizer)
          : ChatTemplate::of_model(tokenizer, "the model").value();
  try {
    return chat.encode(job["chat"]);
  } catch (const RequestError& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace
}  // namespace tandem

int main(int argc, char** argv) try {
  if (argc != 2) tandem::fail("usage: text_probe MODEL");
  const auto tokenizer = tandem::Tokenizer::load(argv[1]);
  auto results = tandem::Json::array();
  for (const auto& job : tandem::Json::parse(std::cin)) {
    results.push_back(tandem::perform(job, tokenizer));
  }
  std::cout << results;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
