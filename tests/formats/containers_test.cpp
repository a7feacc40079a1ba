#include <gmock/gmock.h>

#include "formats/gguf_header.h"
#include "formats/safetensors.h"
#include "support/errors.h"
#include "support/model_files.h"

namespace tandem::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;
using namespace gguf;

struct Broken {
  std::string file;
  std::string cause;
};

GgufHeader parse_gguf(const std::string& file) {
  return parse_gguf_header(bytes_of(file), "m.gguf", file.size()).value();
}

TEST(Gguf, ReadsEveryKindOfValue) {
  const GgufMetadata metadata =
      parse_gguf(file({{"i8", raw<uint32_t>(1) + raw<int8_t>(-3)},
                       {"u16", raw<uint32_t>(2) + raw<uint16_t>(65535)},
                       {"u64", raw<uint32_t>(10) + raw<uint64_t>(1ULL << 63)},
                       {"f64", raw<uint32_t>(12) + raw(0.1)},
                       {"flag", flag(true)},
                       {"nested", array(9, 1, raw<uint32_t>(0) + raw<uint64_t>(2) + "ab")},
                       {"text", text("é")},
                       {"texts", array(8, 2, bare("a") + bare(""))},
                       {"wholes", array(5, 2, raw(-1) + raw(7))},
                       {"reals", array(6, 1, raw(1.5F))}}))
          .metadata;
  EXPECT_EQ(metadata.integer("i8"), -3);
  EXPECT_EQ(metadata.number("u16"), 65535);
  EXPECT_EQ(metadata.number("u64"), 0x1p63);
  EXPECT_EQ(metadata.number("f64"), 0.1);
  EXPECT_EQ(metadata.boolean("flag"), true);
  EXPECT_EQ(metadata.string("text"), "é");
  EXPECT_THAT(*metadata.strings("texts"), ElementsAre("a", ""));
  EXPECT_THAT(*metadata.integers("wholes"), ElementsAre(-1, 7));
  EXPECT_THAT(*metadata.numbers("reals"), ElementsAre(1.5));
  EXPECT_EQ(metadata.integer("absent"), std::nullopt);
  EXPECT_THAT(error_of([&] { return metadata.integer("text"); }),
              StartsWith("m.gguf: the key 'text' should hold an integer"));
}

TEST(Gguf, HonoursItsOwnAlignment) {
  std::string bytes = start(1, 1) + bare("general.alignment") + u32(256) + entry("t", {2}, 0, 0);
  bytes.resize(256 + 8);
  EXPECT_EQ(parse_gguf(bytes).tensors.at(0).offset, 256);
}

TEST(Gguf, EveryTruncationIsRefusedAndEveryUnfinishedDownloadAsksForMore) {
  const std::string whole = file(model_keys("llama"), {{"a", {2, 3}}, {"b", {4}}});
  const size_t header_end = whole.find(entry("b", {4}, 0, 32)) + entry("b", {4}, 0, 32).size();
  for (size_t size = 1; size < whole.size(); ++size) {
    const std::string part = whole.substr(0, size);
    ASSERT_THAT(error_of([&] { return parse_gguf(part); }), StartsWith("m.gguf: truncated"));
    ASSERT_EQ(parse_gguf_header(bytes_of(part), "m.gguf", whole.size()).has_value(),
              size >= header_end);
  }
}

TEST(Gguf, ADamagedFileIsRefusedWithItsCause) {
  const auto one_tensor = [](const std::string& listed) {
    return padded(start(1, 0) + listed) + std::string(64, 0);
  };
  std::string deep = raw<uint32_t>(9);
  for (int i = 0; i < 1000; ++i) deep += raw<uint32_t>(9) + raw<uint64_t>(1);
  const Broken cases[]{
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"<!DOCTYPE html>", "web page"},
      {"ggjt" + std::string(40, 0), "not a GGUF file"},
      {start(0, 0, 1), "version 1"},
      {start(0, 0, 0x03000000), "big-endian"},
      {start(1ULL << 60, 0), "claims 1152921504606846976 tensors"},
      {start(0, ~0ULL), "keys, and the limit is"},
      {start(0, 1) + raw(~0ULL), "runs past"},
      {file({{"", u32(1)}}), "a key has no name"},
      {start(0, 2) + bare("k") + u32(1) + bare("k") + u32(2), "'k' twice"},
      {file({{"k\n", raw<uint32_t>(13)}}), "'k\\n' has the unknown type 13"},
      {file({{"k", array(0, 1ULL << 40, "")}}), "'k' claims 1099511627776 items"},
      {file({{"k", deep}}), "nest too deeply"},
      {file({{"general.alignment", u32(0)}}), "general.alignment is 0"},
      {file({{"general.alignment", u32(48)}}), "general.alignment is 48"},
      {one_tensor(entry("", {1}, 0, 0)), "a tensor has no name"},
      {one_tensor(entry("t", {1, 1, 1, 1, 1}, 0, 0)), "5 dimensions"},
      {one_tensor(entry("t", {4, 0}, 0, 0)), "a dimension of 0"},
      {one_tensor(entry("t", {1LL << 32, 1LL << 32}, 0, 0)), "a shape that F32 cannot hold"},
      {one_tensor(entry("t", {32, 1}, 8, 0)), "a shape that Q8_0 cannot hold"},
      {one_tensor(entry("t", {256}, 34, 0)), "'t' has type TQ1_0, which is not supported"},
      {one_tensor(entry("t", {256}, 200, 0)), "type number 200"},
      {one_tensor(entry("t", {1}, 0, 4)), "misaligned"},
      {one_tensor(entry("t", {1}, 0, ~31ULL)), "runs past"},
      {padded(start(2, 0) + entry("t", {1}, 0, 0) + entry("t", {1}, 0, 32)) + counting({16}),
       "'t' twice"},
      {padded(start(2, 0) + entry("t", {9}, 0, 0) + entry("u", {1}, 0, 32)) + counting({16}),
       "'t' and 'u' overlap"},
  };
  for (const Broken& broken : cases) {
    const std::string message = error_of([&] { return parse_gguf(broken.file); });
    EXPECT_THAT(message, StartsWith("m.gguf: "));
    EXPECT_THAT(message, HasSubstr(broken.cause));
  }
}

TEST(Gguf, AHugeStringInAHugeFileIsRefusedUnread) {
  const std::string bytes = start(0, 1) + raw<uint64_t>(1ULL << 33);
  EXPECT_THAT(error_of([&] { return parse_gguf_header(bytes_of(bytes), "m.gguf", 1ULL << 34); }),
              HasSubstr("exceeds the limit of 128"));
}

TEST(Gguf, AnyPartsNameLeadsToAllOfThem) {
  EXPECT_THAT(gguf_part_names("d/m-00002-of-00002.gguf"),
              ElementsAre("d/m-00001-of-00002.gguf", "d/m-00002-of-00002.gguf"));
  for (const char* whole : {"m.gguf", "m-00003-of-00002.gguf", "m-0000x-of-00002.gguf"}) {
    EXPECT_THAT(gguf_part_names(whole), ElementsAre(whole));
  }
}

std::string safetensors_error(const std::string& bytes) {
  return error_of([&] { return parse_safetensors(bytes_of(bytes), "m.st"); });
}

TEST(Safetensors, EveryTruncationIsRefused) {
  const std::string whole = safetensors_file({{"a", {2, 3}}, {"b", {4}}});
  EXPECT_EQ(safetensors_error(whole), "no error");
  for (size_t size = 1; size < whole.size(); ++size) {
    ASSERT_THAT(safetensors_error(whole.substr(0, size)), StartsWith("m.st: truncated"));
  }
}

TEST(Safetensors, ADamagedFileIsRefusedWithItsCause) {
  const auto one = [](const std::string& fields) {
    return safetensors_file(R"({"t":{)" + fields + "}}", counting({2}));
  };
  const std::string pair = R"({"dtype":"F32","shape":[2],"data_offsets":[0,8]})";
  const Broken cases[]{
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
      {"PK\3\4 a zip archive", "not a safetensors file"},
      {raw<uint64_t>(1ULL << 62) + "{}", "the limit is 16"},
      {safetensors_file("{\"t\":", ""), "not valid JSON"},
      {safetensors_file("{\"\xFF\":1}", ""), "not valid JSON"},
      {safetensors_file("{\"t\":" + std::string(2 << 20, '['), ""), "exceeds the limit"},
      {safetensors_file(std::string("{}\0{", 4), ""), "a zero byte"},
      {safetensors_file(R"({"t":3})", ""), "'t' is 3, but should be an object"},
      {one(R"("shape":[2],"data_offsets":[0,8])"), "'t.dtype' is missing"},
      {one(R"("dtype":"F32","data_offsets":[0,8])"), "'t.shape' is missing"},
      {one(R"("dtype":"F32","shape":[-2],"data_offsets":[0,8])"), "'t.shape[0]' is -2"},
      {one(R"("dtype":"F32","shape":[2.5],"data_offsets":[0,8])"), "should be an integer"},
      {one(R"("dtype":"F32","shape":[3],"data_offsets":[0,8])"), "does not match its 8 bytes"},
      {one(R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0])"),
       "does not match its 0 bytes"},
      {one(R"("dtype":"F32","shape":[2],"data_offsets":[8,0])"), "a start and an end"},
      {one(R"("dtype":"U8","shape":[2],"data_offsets":[0,18446744073709551615])"), "far smaller"},
      {one(R"("dtype":"F32","shape":[1],"data_offsets":[0,4])"), "4 of its bytes belong to no"},
      {safetensors_file(R"({"t":)" + pair + R"(,"u":)" + pair + "}", counting({2})), "overlap"},
  };
  for (const Broken& broken : cases) {
    EXPECT_THAT(safetensors_error(broken.file), StartsWith("m.st: "));
    EXPECT_THAT(safetensors_error(broken.file), HasSubstr(broken.cause));
  }
}

TEST(Safetensors, AnIndexCannotLeadOutOfItsFolder) {
  for (const char* shard : {"../x", "/etc/x", "a/../../x", "", "a\\u0000b"}) {
    const auto index =
        JsonValue::parse(fmt::format(R"({{"weight_map":{{"t":"{}"}}}})", shard), "i");
    EXPECT_THAT(error_of([&] { return shard_names(index); }), HasSubstr("in the model's folder"));
  }
}

}  // namespace
}  // namespace tandem::testing
