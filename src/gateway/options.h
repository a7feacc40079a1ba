#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "api/endpoints.h"
#include "http/server.h"
#include "http/url.h"
#include "serving/frontend.h"
#include "serving/role.h"

// The defaults are those of SGLang's gateway.
namespace tandem::gateway {

using http::Clock;
using serving::Role;
using std::chrono::milliseconds;
using std::chrono::seconds;

struct WorkerSpec {
  http::Url url;
  bool hosted = false;  // A hosted API has no health route, and gets none of tandem's own fields.
  std::string api_key;
  Role role = Role::regular;
  bool grpc = false;

  // A final "/v1" is dropped. A fault in the URL or the key is a RequestError.
  static WorkerSpec make(std::string_view url, bool hosted, std::string api_key, Role role);

  [[nodiscard]] std::string text() const;
};

struct RetryOptions {
  int attempts = 5;
  Clock::duration first_delay = milliseconds(50);
  Clock::duration longest_delay = seconds(30);
  double multiplier = 1.5;
  double jitter = 0.2;

  // Returns the pause before retry number `retry`, counted from 0. `chance` is a random number from
  // 0 to 1.
  [[nodiscard]] Clock::duration delay(int retry, double chance) const;
};

struct BreakerOptions {
  bool enabled = true;
  int failures = 10;
  int successes = 3;
  Clock::duration open_time = seconds(60);
};

struct HealthOptions {
  bool enabled = true;
  int failures = 3;
  int successes = 2;
  Clock::duration timeout = seconds(5);
  Clock::duration interval = seconds(60);
  std::string endpoint = "/health";
};

struct AdmissionOptions {
  int concurrent = -1;    // -1 means no limit.
  double per_second = 0;  // 0 means no limit.
  int queue_size = 100;
  Clock::duration queue_timeout = seconds(60);
};

struct PolicyOptions {
  std::string name = "cache_aware";
  double cache_threshold = 0.3;
  int balance_absolute = 64;
  double balance_relative = 1.5;
  int remembered_bytes = 1 << 26;  // The gateway remembers this much prompt text for each worker.
};

struct DiscoveryOptions {
  struct Selector {
    Role role;
    std::string labels;  // An example is "app=chat,tier=gold".
  };

  std::vector<Selector> selectors;  // A pod has the role of the first that it matches.
  std::string name_space;           // An empty name means all namespaces.
  int port = 80;
  std::string pod_key;
  http::Url api_server;
  std::filesystem::path account = "/var/run/secrets/kubernetes.io/serviceaccount";
};

struct GatewayOptions {
  http::ServerOptions http;
  serving::FrontendOptions frontend;
  std::optional<http::ServerOptions> metrics_http;

  std::vector<WorkerSpec> workers;
  // These two also apply to workers that an admin adds later without them.
  std::string worker_key;
  bool workers_are_hosted = false;
  std::optional<std::filesystem::path> worker_certificates;
  std::string peer_key;
  std::optional<DiscoveryOptions> discovery;

  PolicyOptions policy;  // This policy chooses the worker that answers.
  PolicyOptions prefill_policy;
  RetryOptions retry;
  BreakerOptions breaker;
  HealthOptions health;
  AdmissionOptions admission;
  // The rows must outlive the gateway.
  std::span<const api::Endpoint> endpoints = api::endpoints();
  Clock::duration request_timeout = seconds(1800);
  Clock::duration shutdown_timeout = seconds(180);
};

}  // namespace tandem::gateway
