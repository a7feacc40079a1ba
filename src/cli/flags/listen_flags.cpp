#include "cli/flags/listen_flags.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/byte_size.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {
namespace {

constexpr int kMostConnections = 1'000'000;
constexpr uint64_t kMostHeaderBytes = 1 << 20;

// Takes "A", "A,B" and vLLM's ["A", "B"]. The brackets of "[::1]" belong to the address.
void add_listed(std::string list, auto& allowed) {
  if (list.starts_with('[') && list.ends_with(']') &&
      (list.size() == 2 || list.find('"') != std::string::npos))
    list = list.substr(1, list.size() - 2);
  std::ranges::replace_if(list, [](char c) { return c == ',' || c == '"'; }, ' ');
  std::istringstream words(list);
  for (std::string word; words >> word;) allowed.add(word);
}

}  // namespace

void ListenFlags::declare(Flags& flags) {
  flags.add("--host", host, "The name or address to listen on: 127.0.0.1 by default", "HOST");
  flags.add("--port", port, fmt::format("{} by default; 0 takes a free one", defaults.port), "N");
  flags.add("--ssl-certfile,--ssl-cert-file", certificate, "A PEM certificate chain, for HTTPS",
            "FILE");
  flags.add("--ssl-keyfile,--ssl-key-file", private_key, "Its key, unless that file holds it too",
            "FILE");
  flags.add("--api-key", api_keys, "Keys that clients must send; TANDEM_API_KEY adds one", "KEY");
  flags.add("--api-key-file", api_key_file,
            "More keys, one on each line, with any names and limits", "FILE");
  flags.add("--admin-api-key", admin_keys,
            "Keys for changing models, adapters and workers; TANDEM_ADMIN_API_KEY adds one", "KEY");
  history.declare(flags);
  log.declare(flags);
  flags.add("--otlp-traces-endpoint", traces_endpoint,
            "Send OpenTelemetry traces to http://HOST:4318 or grpc://HOST:4317", "URL");
  flags.add("--allowed-origins", allowed_origins,
            "Web pages that may call the server, or '*': none by default", "ORIGIN");
  flags.add("--allowed-hosts", allowed_hosts,
            "More names for a server on loopback without a key, such as a proxy's, or '*'", "NAME");
  flags.add("--share-prefix-cache", share_prefix_cache,
            "Let API keys share cached prompts, and so learn of each other's");
  flags.add("--sse-ping-interval", heartbeat,
            "How long a stream may be silent before a heartbeat: 10 by default", "SECONDS");
  flags.add("--max-header-size", header_size,
            "Most bytes of a request's line and headers: 32K by default", "SIZE");
  flags.add("--max-body-size", body_size, "Most bytes of one request's body: 32M by default",
            "SIZE");
  flags.add("--max-body-memory", body_memory,
            "Most bytes of all bodies held at once: 256M by default", "SIZE");
  flags.add("--max-connections", connections,
            fmt::format("Open at once: {} by default", defaults.limits.connections), "N");
  flags.add("--read-timeout", read_timeout, "For a client to send a whole request: 60 by default",
            "SECONDS");
  flags.add("--write-timeout", write_timeout,
            "How long a client may read nothing of a response: 60 by default", "SECONDS");
  flags.add("--keep-alive-timeout", keep_alive_timeout,
            "How long a connection may be idle between requests: 75 by default", "SECONDS");
}

http::ServerOptions ListenFlags::server_options() const {
  http::ServerOptions options = defaults;
  options.host = host;
  read_count("--port", port, 0, 65535, options.port);

  http::Limits& limits = options.limits;
  read_size("--max-header-size", header_size, limits.header_bytes);
  if (limits.header_bytes > kMostHeaderBytes) {
    fail<UsageError>("--max-header-size may be at most {}.", format_bytes(kMostHeaderBytes));
  }
  read_size("--max-body-size", body_size, limits.body_bytes);
  read_size("--max-body-memory", body_memory, limits.all_bodies_bytes);
  if (limits.body_bytes > limits.all_bodies_bytes) {
    fail<UsageError>("--max-body-memory ({}) must be at least --max-body-size ({}). Set both.",
                     format_bytes(limits.all_bodies_bytes), format_bytes(limits.body_bytes));
  }
  read_count("--max-connections", connections, 1, kMostConnections, limits.connections);
  read_seconds("--read-timeout", read_timeout, limits.read_timeout);
  read_seconds("--write-timeout", write_timeout, limits.write_timeout);
  read_seconds("--keep-alive-timeout", keep_alive_timeout, limits.keep_alive_timeout);

  if (private_key && !certificate) fail<UsageError>("--ssl-keyfile needs --ssl-certfile too.");
  if (certificate) options.tls.emplace(*certificate, private_key.value_or(*certificate));
  return options;
}

serving::FrontendOptions ListenFlags::frontend_options(std::string_view service) const {
  serving::FrontendOptions options;
  for (const std::string& key : api_keys) options.keys.add(key, "--api-key");
  // An empty variable means that the key went missing, which must not leave the server open.
  if (const char* key = std::getenv("TANDEM_API_KEY")) options.keys.add(key, "TANDEM_API_KEY");
  if (api_key_file) options.keys.read_file(*api_key_file);
  for (const std::string& key : admin_keys) options.admin_keys.add(key, "--admin-api-key");
  if (const char* key = std::getenv("TANDEM_ADMIN_API_KEY"))
    options.admin_keys.add(key, "TANDEM_ADMIN_API_KEY");
  for (const std::string& list : allowed_origins) add_listed(list, options.origins);
  for (const std::string& list : allowed_hosts) add_listed(list, options.hosts);
  options.hosts.add_own(host);
  options.shares_prefix_cache = share_prefix_cache;
  read_seconds("--sse-ping-interval", heartbeat, options.heartbeat);
  options.history = history.options();
  options.history.host = host;
  options.history.port = read_count("--port", port, 0, 65535).value_or(defaults.port);
  if (traces_endpoint) options.tracing = tracing::Options::read(*traces_endpoint, service);
  return options;
}

}  // namespace tandem::cli
