#include "formats/gguf_header.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>
#include <utility>

#include "base/byte_size.h"
#include "base/error.h"

namespace tandem {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint64_t kMaxKeys = 1 << 16;
// Items take more space in memory than in the file. The largest vocabularies need a third of this.
constexpr uint64_t kMaxArrayItems = 1 << 22;
constexpr int kMaxArrayDepth = 8;
constexpr uint32_t kMaxGgufRank = 4;

enum class ValueType : uint8_t {
  u8,
  i8,
  u16,
  i16,
  u32,
  i32,
  f32,
  boolean,
  string,
  array,
  u64,
  i64,
  f64,
};

// Thrown when the header extends past the bytes at hand, but not past the file.
struct NeedsMoreBytes : std::exception {};

std::string unsupported_type_name(uint32_t id) {
  static constexpr std::array<std::pair<uint32_t, std::string_view>, 12> kNames{{
      {9, "Q8_1"},
      {15, "Q8_K"},
      {24, "I8"},
      {25, "I16"},
      {26, "I32"},
      {27, "I64"},
      {43, "F8_E4M3"},
      {28, "F64"},
      {34, "TQ1_0"},
      {35, "TQ2_0"},
      {40, "NVFP4"},
      {41, "Q1_0"},
  }};
  for (const auto& [known, name] : kNames) {
    if (known == id) return std::string(name);
  }
  return fmt::format("number {}", id);
}

class Parser {
 public:
  Parser(std::span<const std::byte> start, std::string file_name, uint64_t file_size)
      : bytes_(start), file_name_(std::move(file_name)), file_size_(file_size) {}

  GgufMetadata metadata() {
    check_magic_and_version();
    tensor_count_ = count("tensors", kMaxTensorsPerFile);
    GgufMetadata::Values values;
    for (uint64_t left = count("keys", kMaxKeys); left > 0; --left) {
      key_ = string();
      if (key_.empty()) corrupt("a key has no name");
      if (!values.emplace(key_, value(value_type())).second) {
        corrupt(fmt::format("it has the key '{}' twice", printable(key_)));
      }
    }
    return {file_name_, std::move(values)};
  }

  GgufHeader header() {
    GgufHeader header{metadata(), {}};
    const int64_t declared = header.metadata.integer("general.alignment").value_or(32);
    const auto alignment = static_cast<uint64_t>(declared);
    if (!std::has_single_bit(alignment) || alignment > (1U << 30)) {
      corrupt(fmt::format("general.alignment is {}, not a power of two up to 2^30", declared));
    }
    for (uint64_t i = 0; i < tensor_count_; ++i) header.tensors.push_back(tensor(alignment));
    const uint64_t data_start = (at_ + alignment - 1) / alignment * alignment;
    for (StoredTensor& tensor : header.tensors) {
      // Clamped so that the sum cannot wrap; check_layout refuses such an offset.
      tensor.offset = data_start + std::min(tensor.offset, file_size_);
    }
    check_layout(header.tensors, file_name_, file_size_);
    return header;
  }

  [[nodiscard]] uint64_t position() const { return at_; }

 private:
  [[noreturn]] void corrupt(std::string_view cause) const { fail_corrupt(file_name_, cause); }

  void require(uint64_t size) const {
    if (size > file_size_ - at_) {
      fail("{}: truncated or corrupt: its header runs past the file's {} bytes. Download it again.",
           file_name_, file_size_);
    }
    if (size > kMaxGgufHeaderBytes - at_) {
      corrupt(fmt::format("its header exceeds the limit of {}", format_bytes(kMaxGgufHeaderBytes)));
    }
    if (size > bytes_.size() - at_) throw NeedsMoreBytes();
  }

  std::string_view take(uint64_t size) {
    require(size);
    const std::string_view taken(reinterpret_cast<const char*>(bytes_.data()) + at_, size);
    at_ += size;
    return taken;
  }

  template <class T>
  T scalar() {
    T value;
    const std::string_view bytes = take(sizeof value);
    std::memcpy(&value, bytes.data(), bytes.size());
    return value;
  }

  std::string string() { return std::string(take(scalar<uint64_t>())); }

  uint64_t count(std::string_view what, uint64_t limit) {
    const auto claimed = scalar<uint64_t>();
    if (claimed > limit) {
      corrupt(fmt::format("it claims {} {}, and the limit is {}", claimed, what, limit));
    }
    return claimed;
  }

  void check_magic_and_version() {
    refuse_lookalike(bytes_, file_name_);
    if (take(4) != "GGUF") {
      fail("{}: not a GGUF file. Name a .gguf file, or a folder with config.json.", file_name_);
    }
    const auto version = scalar<uint32_t>();
    if (version == 0x02000000 || version == 0x03000000) {
      fail("{}: big-endian GGUF is not supported. Use a little-endian file.", file_name_);
    }
    if (version != 2 && version != 3) {
      fail("{}: GGUF version {} is not supported. Use a file of version 2 or 3.", file_name_,
           version);
    }
  }

  ValueType value_type() {
    const auto id = scalar<uint32_t>();
    if (id > static_cast<uint32_t>(ValueType::f64)) {
      corrupt(fmt::format("the key '{}' has the unknown type {}", printable(key_), id));
    }
    return static_cast<ValueType>(id);
  }

  double real(ValueType type) {
    return type == ValueType::f32 ? scalar<float>() : scalar<double>();
  }

  // A u64 past 2^63 comes back negative.
  int64_t integer(ValueType type) {
    switch (type) {
      case ValueType::u8:
      case ValueType::boolean:
        return scalar<uint8_t>();
      case ValueType::i8:
        return scalar<int8_t>();
      case ValueType::u16:
        return scalar<uint16_t>();
      case ValueType::i16:
        return scalar<int16_t>();
      case ValueType::u32:
        return scalar<uint32_t>();
      case ValueType::i32:
        return scalar<int32_t>();
      default:
        return scalar<int64_t>();
    }
  }

  GgufMetadata::Value value(ValueType type) {
    if (type == ValueType::string) return string();
    if (type == ValueType::array) return array(1);
    if (type == ValueType::f32 || type == ValueType::f64) return real(type);
    const int64_t whole = integer(type);
    if (type == ValueType::boolean) return whole != 0;
    if (type == ValueType::u64 && whole < 0) {
      return static_cast<double>(static_cast<uint64_t>(whole));
    }
    return whole;
  }

  template <class Read>
  auto items(uint64_t size, const Read& read) const {
    require(size);  // An item has at least one byte.
    std::vector<decltype(read())> result;
    result.reserve(size);
    for (uint64_t i = 0; i < size; ++i) result.push_back(read());
    return result;
  }

  GgufMetadata::Value array(int depth) {
    if (depth > kMaxArrayDepth) {
      corrupt(fmt::format("the arrays in '{}' nest too deeply", printable(key_)));
    }
    const ValueType type = value_type();
    const auto size = scalar<uint64_t>();
    if (size > kMaxArrayItems - array_items_) {
      corrupt(fmt::format("'{}' claims {} items, and the limit for a file is {}", printable(key_),
                          size, kMaxArrayItems));
    }
    array_items_ += size;
    if (type == ValueType::array) {
      for (uint64_t i = 0; i < size; ++i) array(depth + 1);
      return {};
    }
    if (type == ValueType::string) return items(size, [&] { return string(); });
    if (type == ValueType::f32 || type == ValueType::f64) {
      return items(size, [&] { return real(type); });
    }
    std::vector<int64_t> integers = items(size, [&] { return integer(type); });
    const auto negative = [](int64_t item) { return item < 0; };
    if (type == ValueType::u64 && std::ranges::any_of(integers, negative)) return {};
    return integers;
  }

  StoredTensor tensor(uint64_t alignment) {
    StoredTensor tensor;
    tensor.name = string();
    if (tensor.name.empty()) corrupt("a tensor has no name");
    const auto refuse = [&](std::string_view cause) {
      corrupt(fmt::format("the tensor '{}' has {}", printable(tensor.name), cause));
    };
    const auto rank = scalar<uint32_t>();
    if (rank == 0 || rank > kMaxGgufRank) refuse(fmt::format("{} dimensions", rank));
    tensor.shape.resize(rank);
    for (uint32_t i = rank; i-- > 0;) {
      tensor.shape[i] = scalar<int64_t>();
      if (tensor.shape[i] <= 0) refuse(fmt::format("a dimension of {}", tensor.shape[i]));
    }
    const auto type_id = scalar<uint32_t>();
    tensor.type = dtype_from_gguf(type_id);
    if (!tensor.type) {
      fail("{}: the tensor '{}' has type {}, which is not supported. Use a Q4_K_M or Q8_0 file.",
           file_name_, printable(tensor.name), unsupported_type_name(type_id));
    }
    tensor.type_name = dtype_name(*tensor.type);
    const std::optional<uint64_t> bytes = tensor_bytes(*tensor.type, tensor.shape);
    if (!bytes) refuse(fmt::format("a shape that {} cannot hold", tensor.type_name));
    tensor.bytes = *bytes;
    tensor.offset = scalar<uint64_t>();
    if (tensor.offset % alignment != 0) refuse("a misaligned offset");
    return tensor;
  }

  std::span<const std::byte> bytes_;
  std::string file_name_;
  uint64_t file_size_;
  uint64_t at_ = 0;
  uint64_t tensor_count_ = 0;
  uint64_t array_items_ = 0;
  std::string key_;  // The key being read, for messages.
};

std::optional<unsigned> whole_number(std::string_view digits) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  return error == std::errc() && end == digits.end() ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<GgufHeader> parse_gguf_header(std::span<const std::byte> start,
                                            const std::string& file_name, uint64_t file_size) {
  try {
    return Parser(start, file_name, file_size).header();
  } catch (const NeedsMoreBytes&) {
    return std::nullopt;
  }
}

std::optional<GgufMetadata> parse_gguf_metadata(std::span<const std::byte> start,
                                                const std::string& file_name, uint64_t file_size) {
  try {
    return Parser(start, file_name, file_size).metadata();
  } catch (const NeedsMoreBytes&) {
    return std::nullopt;
  }
}

std::span<const std::byte> gguf_metadata_bytes(std::span<const std::byte> file,
                                               const std::string& file_name) {
  Parser parser(file, file_name, file.size());
  parser.metadata();
  return file.first(parser.position());
}

std::vector<std::string> gguf_part_names(std::string_view name) {
  constexpr size_t kSuffixSize = std::string_view("-00001-of-00002.gguf").size();
  if (name.size() < kSuffixSize || !name.ends_with(".gguf")) return {std::string(name)};
  const std::string_view stem = name.substr(0, name.size() - kSuffixSize);
  const std::string_view suffix = name.substr(stem.size());
  const unsigned part = whole_number(suffix.substr(1, 5)).value_or(0);
  const unsigned parts = whole_number(suffix.substr(10, 5)).value_or(0);
  if (suffix[0] != '-' || suffix.substr(6, 4) != "-of-" || part < 1 || part > parts) {
    return {std::string(name)};
  }
  std::vector<std::string> names;
  for (unsigned i = 1; i <= parts; ++i) {
    names.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", stem, i, parts));
  }
  return names;
}

}  // namespace tandem
