#pragma once

#include <chrono>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/hashing.h"
#include "base/token.h"

// How a decode worker asks a prefill worker for a prompt's pages, and how they come back.
namespace tandem::worker::page_stream {

inline constexpr std::string_view kPath = "/tandem/pages";
inline constexpr std::string_view kContentType = "application/vnd.tandem.pages";
inline constexpr int kVersion = 1;

inline constexpr std::chrono::seconds kHeartbeatTime{1};
inline constexpr std::chrono::seconds kPatience{5};  // Of each side, with the other's silence.

struct Request {
  std::string cache_salt;
  std::vector<TokenId> tokens;  // Whole pages of them.
  std::vector<uint64_t> prompt_keys;
  uint64_t publisher = 0;
  int first_page = 0;

  [[nodiscard]] std::string to_json(const Digest& fingerprint) const;
  // Throws a RequestError, or a StatusError for another version or fingerprint.
  static Request parse(std::string_view json, const Digest& fingerprint);
};

// The response is records, each of which starts with one of these.
inline constexpr char kHeartbeat = '.';
inline constexpr char kPage = 'P';   // Then a page as it is on disk, with its key and checksum.
inline constexpr char kDone = 'D';   // Then, to the end, the number of tokens that were computed.
inline constexpr char kError = 'E';  // Then, to the end, an error's JSON.

std::string page_record(const Digest& key, std::span<const std::byte> page);

// Takes a response apart, however it is cut. A fault in it is an Error.
class Reader {
 public:
  // `keys` are those of the pages that were asked for.
  Reader(std::vector<Digest> keys, size_t page_bytes)
      : keys_(std::move(keys)), page_bytes_(page_bytes) {}

  // Appends the pages that `bytes` complete, once each has passed its check.
  void read(std::string_view bytes, std::vector<std::string>& pages);

  // At the response's end. Returns the number of tokens that the sender computed.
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
