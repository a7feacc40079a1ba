#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"

namespace tandem::http {
namespace {

// OpenSSL would otherwise wait for a passphrase on the terminal.
int no_passphrase(char* /*buffer*/, int /*size*/, int /*writing*/, void* /*data*/) { return -1; }

std::shared_ptr<SSL_CTX> new_context(const SSL_METHOD* method) {
  SSL_CTX* context = SSL_CTX_new(method);
  if (context == nullptr) fail("cannot start OpenSSL: {}.", take_tls_error());
  if (SSL_CTX_get_min_proto_version(context) < TLS1_2_VERSION) {
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  }
  SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  return {context, SSL_CTX_free};
}

}  // namespace

// The first error is the cause, and the rest are its consequences.
std::string take_tls_error() {
  const unsigned long code = ERR_get_error();
  ERR_clear_error();
  if (ERR_SYSTEM_ERROR(code)) return errno_text(ERR_GET_REASON(code));
  const char* reason = ERR_reason_error_string(code);
  return reason != nullptr ? reason : "unknown error";
}

TlsContext::TlsContext(const std::filesystem::path& certificate, const std::filesystem::path& key)
    : state_(std::make_shared<State>()) {
  constexpr size_t kMostPemBytes = 1 << 20;
  state_->context = new_context(TLS_server_method());
  SSL_CTX* context = get();
  // Tickets resume a session without a cache that grows.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_default_passwd_cb(context, no_passphrase);

  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    fail("cannot use the certificate {}: {}. --ssl-certfile takes a PEM file.",
         certificate.string(), take_tls_error());
  }
  if (X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) < 0) {
    log::warn("the certificate {} has expired, so clients will refuse it.", certificate.string());
  }
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    fail(
        "cannot use the key in {}: {}. --ssl-keyfile takes the certificate's own key, as a PEM "
        "file with no passphrase.",
        key.string(), take_tls_error());
  }
  state_->files = {certificate, key, read_file(certificate, kMostPemBytes),
                   read_file(key, kMostPemBytes)};
}

TlsTrust::TlsTrust(const std::optional<std::filesystem::path>& extra)
    : context_(new_context(TLS_client_method())) {
  SSL_CTX_set_verify(get(), SSL_VERIFY_PEER, nullptr);
  SSL_CTX_set_default_verify_paths(get());
  if (extra && SSL_CTX_load_verify_file(get(), extra->c_str()) != 1) {
    fail("cannot use the certificates in {}: {}. Give a PEM file.", extra->string(),
         take_tls_error());
  }
}

void find_system_certificates() {
  if (environment("SSL_CERT_FILE") || is_listed(X509_get_default_cert_file())) return;
  for (const char* bundle : {"/etc/ssl/certs/ca-certificates.crt",  // Debian, Ubuntu, Arch
                             "/etc/pki/tls/certs/ca-bundle.crt",    // RHEL, Amazon Linux
                             "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora
                             "/etc/ssl/ca-bundle.pem",                             // SUSE
                             "/etc/ssl/cert.pem"}) {
    if (::access(bundle, R_OK) != 0) continue;
    ::setenv("SSL_CERT_FILE", bundle, 1);  // NOLINT(concurrency-mt-unsafe): there is one thread.
    return;
  }
}

std::string trusted_pem(const std::optional<std::filesystem::path>& extra) {
  constexpr size_t kMostBytes = 16 << 20;
  const char* named = std::getenv(X509_get_default_cert_file_env());
  const std::filesystem::path system = named != nullptr ? named : X509_get_default_cert_file();
  return (is_listed(system) ? read_file(system, kMostBytes) : "") + '\n' +
         (extra ? read_text_file(*extra, kMostBytes) : "");
}

}  // namespace tandem::http
