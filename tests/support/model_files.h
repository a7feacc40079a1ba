#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"

// These writers of model files can write invalid ones too. They share no code with the readers.
namespace tandem::testing {

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

inline std::span<const std::byte> bytes_of(const std::string& text) {
  return std::as_bytes(std::span(text));
}

using Shape = std::vector<int64_t>;  // Outermost first.
using Shapes = std::map<std::string, Shape>;

// A tensor's floats count up from `first`.
inline std::string counting(const Shape& shape, float first = 0) {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  std::string data;
  for (int64_t i = 0; i < count; ++i) data += raw(first + static_cast<float>(i));
  return data;
}

inline std::string safetensors_file(const std::string& header, const std::string& data) {
  return raw<uint64_t>(header.size()) + header + data;
}

// `firsts` names the tensors that do not count from 0.
inline std::string safetensors_file(const Shapes& shapes,
                                    const std::map<std::string, float>& firsts = {}) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  std::string data;
  for (const auto& [name, shape] : shapes) {
    std::string sizes;
    for (const int64_t size : shape) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
    const size_t start = data.size();
    data += counting(shape, firsts.contains(name) ? firsts.at(name) : 0);
    header += fmt::format(R"(,"{}":{{"dtype":"F32","shape":[{}],"data_offsets":[{},{}]}})", name,
                          sizes, start, data.size());
  }
  return safetensors_file(header + "}", data);
}

// These encode GGUF values. All but bare() put the value's type in front.
namespace gguf {

inline std::string bare(const std::string& text) { return raw<uint64_t>(text.size()) + text; }
inline std::string u32(uint32_t value) { return raw<uint32_t>(4) + raw(value); }
inline std::string i32(int32_t value) { return raw<uint32_t>(5) + raw(value); }
inline std::string f32(float value) { return raw<uint32_t>(6) + raw(value); }
inline std::string flag(bool value) { return raw<uint32_t>(7) + raw(value); }
inline std::string text(const std::string& value) { return raw<uint32_t>(8) + bare(value); }
inline std::string array(uint32_t type, uint64_t count, const std::string& items) {
  return raw<uint32_t>(9) + raw(type) + raw(count) + items;
}

using Keys = std::map<std::string, std::string>;

inline std::string start(uint64_t tensors, uint64_t keys, uint32_t version = 3) {
  return "GGUF" + raw(version) + raw(tensors) + raw(keys);
}

inline std::string entry(const std::string& name, const Shape& shape, uint32_t type,
                         uint64_t offset) {
  std::string sizes;
  for (const int64_t size : shape) sizes.insert(0, raw(size));
  return bare(name) + raw<uint32_t>(shape.size()) + sizes + raw(type) + raw(offset);
}

inline std::string padded(std::string bytes) {
  bytes.resize((bytes.size() + 31) / 32 * 32);
  return bytes;
}

inline std::string file(const Keys& keys, const Shapes& shapes = {}) {
  std::string header = start(shapes.size(), keys.size());
  for (const auto& [key, value] : keys) header += bare(key) + value;
  std::string data;
  for (const auto& [name, shape] : shapes) {
    data = padded(data);
    header += entry(name, shape, 0, data.size());
    data += counting(shape);
  }
  return padded(header) + data;
}

// Returns the fewest keys that describe a model of width 8, with two heads and one layer.
inline Keys model_keys(const std::string& architecture) {
  const std::string prefix = architecture + ".";
  const std::string epsilon = architecture == "gpt2" ? "epsilon" : "rms_epsilon";
  return {{"general.architecture", text(architecture)},
          {prefix + "embedding_length", u32(8)},
          {prefix + "feed_forward_length", u32(12)},
          {prefix + "block_count", u32(1)},
          {prefix + "context_length", u32(64)},
          {prefix + "attention.head_count", u32(2)},
          {prefix + "attention.layer_norm_" + epsilon, f32(0.5F)}};
}

}  // namespace gguf

// `changes` win over `base`.
template <class Map>
Map with(Map base, Map changes) {
  changes.merge(base);
  return changes;
}

}  // namespace tandem::testing
