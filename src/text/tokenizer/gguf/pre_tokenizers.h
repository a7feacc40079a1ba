#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/gguf.h"

namespace tandem::gguf_tokenizer {

// A byte-level GGUF holds only the name of its pre-tokenizer. A family is the pipeline that some
// names stand for, as the models' own tokenizer.json files define it.
struct Family {
  std::vector<std::string_view> names;
  // The text is first cut before each match of this, unless it is empty.
  std::string_view joins_next{};
  std::vector<std::string> patterns;
  bool ignore_merges = false;
  bool is_tiktoken = false;  // It merges by id, which a list of merges can only approximate.
  bool is_framed_as_bert = false;
  // These two are the defaults if the file does not say.
  bool nfc = false;
  bool adds_bos = false;
};

// A name that is unknown, or absent and not implied by the rest of the file, is an Error.
Family find_family(const GgufMetadata& file);

}  // namespace tandem::gguf_tokenizer
