#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tandem {

// A weight's name in transformers' files and in GGUF. It only views its text.
struct Name {
  constexpr Name(std::string_view in_transformers, std::string_view in_gguf)
      : transformers(in_transformers), gguf(in_gguf) {}
  // These are for a model that has one kind of file.
  constexpr Name(const char* name) : Name(name, name) {}
  Name(const std::string& name) : Name(name, name) {}

  std::string_view transformers;
  std::string_view gguf;
};

// Whether a module has a bias. GGUF's settings never say, so there the tensors decide.
enum class Bias : uint8_t { no, yes, if_stored };

}  // namespace tandem
