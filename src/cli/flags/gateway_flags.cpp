#include "cli/flags/gateway_flags.h"

#include <cstdlib>

#include "base/log.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {
namespace {

constexpr int kDefaultPort = 30000;
constexpr int kDefaultConnections = 8192;

http::ServerOptions listen_defaults() {
  http::ServerOptions options;
  options.port = kDefaultPort;
  options.limits.connections = kDefaultConnections;
  options.limits.descriptors_per_connection = 2;
  return options;
}

void add_workers(const std::vector<std::string>& urls, gateway::Role role,
                 gateway::GatewayOptions& options) {
  for (const std::string& url : urls) {
    // SGLang's gateway takes a bootstrap port here. KV pages move over the worker's own port
    // instead.
    if (role == gateway::Role::prefill &&
        (url == "none" ||
         (!url.empty() && url.find_first_not_of("0123456789") == std::string::npos))) {
      log::info("--prefill needs no bootstrap port, so '{}' is passed over.", url);
      continue;
    }
    try {
      options.workers.push_back(
          gateway::WorkerSpec::make(url, options.workers_are_hosted, options.worker_key, role));
    } catch (const RequestError& error) {
      fail<UsageError>("{}", error.what());
    }
  }
}

}  // namespace

GatewayFlags::GatewayFlags() : listen_flags_(listen_defaults()) {}

void GatewayFlags::declare(Flags& flags) {
  flags.add("--worker-urls", worker_urls_, "The servers to route to", "URL");
  flags.add("--prefill", prefill_urls_, "Servers with --role prefill, which compute prompts",
            "URL");
  flags.add("--decode", decode_urls_, "Servers with --role decode, which go on from there", "URL");
  flags.add("--pd-disaggregation", splits_, "Changes nothing: the workers' roles decide");
  flags.add("--peer-key", peer_key_, "The key that those share; or TANDEM_PEER_KEY", "KEY");
  flags.add("--backend", backend_, "'openai' if they are hosted APIs", "KIND").choices = {
      "tandem", "sglang", "vllm", "openai"};
  flags.add("--worker-api-key", worker_key_, "The key to send them; or TANDEM_WORKER_API_KEY",
            "KEY");
  flags.add("--ca-cert-path", worker_certificates_,
            "PEM certificates to trust in them, beside the system's", "FILE");
  flags.add("--request-timeout-secs", request_timeout_, "For a whole answer: 1800 by default",
            "SECONDS");
  flags.add("--shutdown-timeout,--shutdown-grace-period-secs", shutdown_timeout_,
            "How long requests may go on after SIGTERM: 180 by default", "SECONDS");
  flags.add("--prometheus-port", metrics_port_, "Serve /metrics on a port of its own", "N");
  flags.add("--prometheus-host", metrics_host_, "Its address: that of --host by default", "HOST");
  discovery_flags_.declare(flags);
  routing_flags_.declare(flags);
  listen_flags_.declare(flags);
  listen_flags_.history.declare_smg(flags);
  flags.add("--enable-trace", traces_, "Adds nothing to --otlp-traces-endpoint");
}

gateway::GatewayOptions GatewayFlags::options() const {
  gateway::GatewayOptions options;
  if (traces_ && !listen_flags_.traces_endpoint)
    fail<UsageError>("--enable-trace needs --otlp-traces-endpoint, such as localhost:4317.");
  options.frontend = listen_flags_.frontend_options("tandem-gateway");
  options.http = listen_flags_.server_options();
  routing_flags_.read(options);
  read_seconds("--request-timeout-secs", request_timeout_, options.request_timeout);
  read_seconds("--shutdown-timeout", shutdown_timeout_, options.shutdown_timeout, 0);
  read_workers(options);
  options.metrics_http = metrics_options();
  // A hosted API's key must not be sent to pods.
  options.discovery =
      discovery_flags_.options(options.workers_are_hosted ? "" : options.worker_key);
  return options;
}

void GatewayFlags::read_workers(gateway::GatewayOptions& options) const {
  const char* variable = std::getenv("TANDEM_WORKER_API_KEY");
  options.worker_key = worker_key_.value_or(variable != nullptr ? variable : "");
  options.workers_are_hosted = backend_ == "openai";
  if (worker_certificates_) options.worker_certificates = *worker_certificates_;
  options.peer_key = read_peer_key(peer_key_);
  add_workers(worker_urls_, gateway::Role::regular, options);
  add_workers(prefill_urls_, gateway::Role::prefill, options);
  add_workers(decode_urls_, gateway::Role::decode, options);
}

std::optional<http::ServerOptions> GatewayFlags::metrics_options() const {
  if (!metrics_port_) {
    if (metrics_host_) fail<UsageError>("--prometheus-host needs --prometheus-port too.");
    return std::nullopt;
  }
  http::ServerOptions options;
  options.host = metrics_host_.value_or(listen_flags_.host);
  options.limits.connections = 16;
  read_count("--prometheus-port", metrics_port_, 0, 65535, options.port);
  return options;
}

}  // namespace tandem::cli
