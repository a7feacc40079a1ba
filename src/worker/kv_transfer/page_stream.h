#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/hashing.h"
#include "base/token.h"
#include "vision/prompt_image.h"

// This is the protocol by which a decode worker asks a prefill worker for a prompt's KV pages, and
// receives them.
namespace tandem::worker::page_stream {

inline constexpr std::string_view kPath = "/tandem/pages";
inline constexpr std::string_view kContentType = "application/vnd.tandem.pages";
inline constexpr int kVersion = 1;

inline constexpr std::chrono::seconds kHeartbeatTime{1};
inline constexpr std::chrono::seconds kPatience{5};  // Each side waits this long for a silent peer.

struct Request {
  std::string cache_salt;
  std::vector<TokenId> tokens;  // These end with a page, or with an image that began in one.
  std::vector<uint64_t> prompt_keys;
  uint64_t publisher = 0;
  int first_page = 0;
  std::vector<vision::PromptImage> images{};

  [[nodiscard]] std::string to_json(const Digest& fingerprint) const;
  // Throws a RequestError, or a StatusError for another version or fingerprint.
  static Request parse(std::string_view json, const Digest& fingerprint);
};

// The response is a series of records, each of which starts with one of these bytes.
inline constexpr char kHeartbeat = '.';
inline constexpr char kPage = 'P';   // A page follows as it is on disk, with its key and checksum.
inline constexpr char kDone = 'D';   // The rest is the number of tokens that were computed.
inline constexpr char kError = 'E';  // The rest is an error's JSON.

std::string page_record(const Digest& key, std::span<const std::byte> page);

// Parses a response, however its bytes are split. A fault in it is an Error.
class Reader {
 public:
  // `keys` are those of the pages that were asked for.
  Reader(std::vector<Digest> keys, size_t page_bytes)
      : keys_(std::move(keys)), page_bytes_(page_bytes) {}

  // Appends the pages that `bytes` complete, once each has passed its check.
  void read(std::string_view bytes, std::vector<std::string>& pages);

  // Call this at the response's end. Returns the number of tokens that the sender computed.
  [[nodiscard]] int finish() const;

 private:
  std::vector<Digest> keys_;
  size_t page_bytes_;
  size_t pages_read_ = 0;
  char kind_ = kHeartbeat;
  std::string header_;
  std::string content_;
};

}  // namespace tandem::worker::page_stream
