#include "worker/kv_transfer/page_stream.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "api/base64.h"
#include "api/field.h"
#include "api/prompt_keys.h"
#include "engine/kv_cache/page_file.h"
#include "http/message.h"
#include "json/writer.h"
#include "runtime/graph/state_layout.h"
#include "serving/errors.h"
#include "text/tokenizer/base64.h"

namespace tandem::worker::page_stream {
namespace {

constexpr size_t kMostTextBytes = 4096;

// Moves bytes from `source` until `target` has `size` of them. Returns false if they run out first.
bool fill(std::string& target, size_t size, std::string_view& source) {
  const std::string_view part = source.substr(0, size - target.size());
  target.reserve(size);
  target += part;
  source.remove_prefix(part.size());
  return target.size() == size;
}

}  // namespace

std::string Request::to_json(const Digest& fingerprint) const {
  JsonWriter json;
  json.begin_object().key("version").integer(kVersion);
  json.key("fingerprint").string(to_hex(fingerprint)).key("cache_salt").string(cache_salt);
  json.key("first_page").integer(first_page).key("tokens").token_ids(tokens);
  json.key("prompt_keys").string(api::keys_to_hex(prompt_keys));
  json.key("publisher").integer(static_cast<int64_t>(publisher));
  json.key("images").begin_list();
  for (const vision::PromptImage& image : images) {
    json.begin_object().key("file").string(api::base64(image.file->bytes));
    json.key("low_detail")
        .boolean(image.low_detail)
        .key("starts")
        .token_ids(image.starts)
        .end_object();
  }
  json.end_list();
  return json.end_object().take();
}

Request Request::parse(std::string_view json, const Digest& fingerprint) {
  auto reader = api::Fields::body_reader();
  api::Fields fields = api::Fields::parse(json, reader);
  if (fields["version"].required().integer(0) != kVersion ||
      fields["fingerprint"].required().string() != to_hex(fingerprint)) {
    throw http::StatusError(409, "unlike_worker",
                            "The two workers would not compute the same state. Give them the same "
                            "model, --weights, --kv, --draft and version of tandem.");
  }
  Request request{std::string(fields["cache_salt"].string().value_or("")),
                  fields["tokens"].required().token_ids(),
                  api::keys_from_hex(fields["prompt_keys"].string().value_or("")),
                  static_cast<uint64_t>(fields["publisher"].integer(0).value_or(0))};
  for (const api::Field& item : fields["images"].items()) {
    api::Fields image(item);
    const std::optional<std::string> file = decode_base64(*image["file"].required().string());
    request.images.push_back({vision::ImageFile::of(file.value_or(""), "An image"),
                              image["low_detail"].boolean().value_or(false),
                              image["starts"].token_ids()});
  }
  const int64_t pages = std::ssize(request.tokens) / kPagePositions;
  if (pages == 0 || (request.tokens.size() % kPagePositions != 0 && request.images.empty())) {
    fields["tokens"].reject(fmt::format("must fill whole pages of {}.", kPagePositions));
  }
  request.first_page = static_cast<int>(fields["first_page"].integer(0, pages - 1).value_or(0));
  return request;
}

std::string page_record(const Digest& key, std::span<const std::byte> page) {
  std::string record = kPage + page_file::header(key, page);
  return std::move(record.append(reinterpret_cast<const char*>(page.data()), page.size()));
}

void Reader::read(std::string_view bytes, std::vector<std::string>& pages) {
  while (!bytes.empty()) {
    if (kind_ == kHeartbeat) {
      kind_ = bytes.front();
      bytes.remove_prefix(1);
    } else if (kind_ == kDone || kind_ == kError) {
      if (fill(content_, kMostTextBytes, bytes)) fail("its last record is too long");
    } else if (kind_ != kPage || pages_read_ == keys_.size()) {
      fail("it sent something other than the pages");
    } else if (fill(header_, page_file::kHeaderBytes, bytes) &&
               fill(content_, page_bytes_, bytes)) {
      if (std::exchange(header_, {}) != page_file::header(keys_[pages_read_], bytes_of(content_))) {
        fail("a page arrived damaged");
      }
      pages.push_back(std::exchange(content_, {}));
      ++pages_read_;
      kind_ = kHeartbeat;
    }
  }
}

int Reader::finish() const {
  if (kind_ == kError) throw Error(serving::message_in(content_));
  int computed = -1;
  std::from_chars(content_.data(), content_.data() + content_.size(), computed);
  if (kind_ != kDone || pages_read_ < keys_.size() || computed < 0) fail("its pages ended early");
  return computed;
}

}  // namespace tandem::worker::page_stream
