#pragma once

#include <filesystem>
#include <memory>

struct ssl_ctx_st;

namespace tandem::http {

// A server's certificate chain and its key, for TLS 1.2 and later.
class TlsContext {
 public:
  // Both are PEM files, and may be the same one. A fault in either is an Error.
  TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key);

  [[nodiscard]] ssl_ctx_st* get() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace tandem::http
