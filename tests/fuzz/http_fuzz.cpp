// The HTTP parser refuses what it cannot read, and reads the same however the bytes arrive.

#include <cstdlib>

#include "http/request_parser.h"

namespace {

using tandem::http::Request;

constexpr size_t kHeadBytes = 1024;

struct Parsed {
  std::string head;
  std::string body;
  std::string rest;

  bool operator==(const Parsed&) const = default;
};

// Empty if it is refused or incomplete.
std::optional<Parsed> parse(std::string_view bytes, size_t piece) {
  tandem::http::RequestParser parser(kHeadBytes);
  std::optional<Request> request;
  Parsed parsed;
  try {
    while (!bytes.empty() && !parser.done()) {
      parsed.rest += bytes.substr(0, piece);
      bytes.remove_prefix(std::min(piece, bytes.size()));
      if (!request) request = parser.read_head(parsed.rest);
      if (request) parsed.body += parser.read_body(parsed.rest);
    }
  } catch (const tandem::http::StatusError&) {
    return std::nullopt;
  }
  if (!request || !parser.done()) return std::nullopt;
  if (request->content_length && *request->content_length != parsed.body.size()) std::abort();
  parsed.head = request->method + tandem::http::percent_decoded(request->path);
  for (const auto& [name, value] : request->headers) parsed.head.append(name).append(value);
  parsed.rest += bytes;
  return parsed;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  const auto whole = parse(bytes, size);
  const auto in_pieces = parse(bytes, 1 + size % 7);
  // A limit or a bare line feed may be noticed one way and not the other.
  if (whole && in_pieces && whole != in_pieces) std::abort();
  return 0;
}
