#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

struct ssl_ctx_st;

namespace tandem::http {

// A server's certificate chain and its key, for TLS 1.2 and later. All its copies are one context,
// which belongs to the loop's thread.
class TlsContext {
 public:
  struct Files {
    std::filesystem::path certificate;
    std::filesystem::path key;
    std::string certificate_pem;
    std::string key_pem;
  };

  // Both are PEM files, and may be the same one. A fault in either is an Error.
  TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key);

  // New connections get the other's certificate.
  void become(const TlsContext& other) { *state_ = *other.state_; }

  [[nodiscard]] ssl_ctx_st* get() const { return state_->context.get(); }
  [[nodiscard]] const Files& files() const { return state_->files; }

 private:
  struct State {
    std::shared_ptr<ssl_ctx_st> context;
    Files files;
  };

  std::shared_ptr<State> state_;
};

// The certificate authorities that a client trusts: the system's, or those of SSL_CERT_FILE.
class TlsTrust {
 public:
  // The authorities in the PEM file `extra` are trusted too. A fault in the file is an Error.
  explicit TlsTrust(const std::optional<std::filesystem::path>& extra);

  [[nodiscard]] ssl_ctx_st* get() const { return context_.get(); }

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// Returns the authorities of a TlsTrust, for a library that makes its own connections.
std::string trusted_pem(const std::optional<std::filesystem::path>& extra);

// OpenSSL and libcurl look where the system that built them keeps its authorities. If nothing is
// there, this sets SSL_CERT_FILE to this system's bundle. Call it before any thread starts.
void find_system_certificates();

// Returns why OpenSSL last failed on this thread.
std::string take_tls_error();

}  // namespace tandem::http
