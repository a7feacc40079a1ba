#include "tracing/options.h"

#include <cmath>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <sstream>

#include "base/environment.h"
#include "base/version.h"

namespace tandem::tracing {
namespace {

constexpr int kUsualGrpcPort = 4317;

std::optional<std::string> exporter_setting(const std::string& name) {
  const auto own = environment(("OTEL_EXPORTER_OTLP_TRACES_" + name).c_str());
  return own ? own : environment(("OTEL_EXPORTER_OTLP_" + name).c_str());
}

// Reads "a=1,b=2". A value may be a secret, so no message repeats one.
http::Headers pairs_in(const std::optional<std::string>& list, std::string_view variable) {
  http::Headers pairs;
  std::istringstream items(list.value_or(""));
  for (std::string item; std::getline(items >> std::ws, item, ',');) {
    const size_t equals = item.find('=');
    const std::string name = item.substr(0, equals);
    const std::string value = http::percent_decoded(item.substr(equals + 1));
    if (equals == std::string::npos || name.empty() || !http::is_visible_ascii(name) ||
        printable(value, value.size()) != value) {
      fail<UsageError>("{} is malformed. Write it as NAME=VALUE,NAME=VALUE.", variable);
    }
    pairs.emplace_back(name, value);
  }
  return pairs;
}

void read_collector(std::string_view endpoint, Options& options) {
  // vLLM and SGLang take HOST:PORT and grpc://HOST:PORT, and both speak gRPC to the usual port.
  const bool is_bare = endpoint.find("://") == std::string_view::npos;
  const bool names_grpc = !is_bare && endpoint.starts_with("grpc");
  try {
    options.collector = http::Url::parse(is_bare      ? "http://" + std::string(endpoint)
                                         : names_grpc ? "http" + std::string(endpoint.substr(4))
                                                      : std::string(endpoint));
  } catch (const RequestError&) {
    fail<UsageError>(
        "--otlp-traces-endpoint takes http://HOST:4318 or grpc://HOST:4317, with no user or query. "
        "Give a key in OTEL_EXPORTER_OTLP_HEADERS.");
  }
  const std::optional<std::string> protocol = exporter_setting("PROTOCOL");
  if (protocol && protocol != "grpc" && protocol != "http/protobuf") {
    fail<UsageError>("OTEL_EXPORTER_OTLP_PROTOCOL is '{}'. Use grpc or http/protobuf.",
                     printable(*protocol));
  }
  const int port = options.collector.port;
  options.grpc =
      names_grpc || (protocol ? protocol == "grpc"
                              : port == kUsualGrpcPort || (is_bare && port != kUsualGrpcPort + 1));
  if (options.collector.path.empty()) options.collector.path = "/v1/traces";
}

double read_ratio() {
  const std::string sampler = environment("OTEL_TRACES_SAMPLER").value_or("traceidratio");
  if (sampler.ends_with("always_on")) return 1;
  if (sampler.ends_with("always_off")) return 0;
  const std::string text = environment("OTEL_TRACES_SAMPLER_ARG").value_or("1");
  double ratio = -1;
  const char* const end = text.data() + text.size();
  if (!sampler.ends_with("traceidratio") || std::from_chars(text.data(), end, ratio).ptr != end ||
      std::isnan(ratio) || ratio < 0 || ratio > 1) {
    fail<UsageError>(
        "set OTEL_TRACES_SAMPLER to parentbased_traceidratio, and OTEL_TRACES_SAMPLER_ARG to a "
        "number from 0 to 1.");
  }
  return ratio;
}

}  // namespace

Options Options::read(std::string_view endpoint, std::string_view usual_service) {
  Options options;
  read_collector(endpoint, options);
  options.headers = pairs_in(exporter_setting("HEADERS"), "OTEL_EXPORTER_OTLP_HEADERS");
  options.ratio = read_ratio();
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  std::map<std::string, std::string> resource{{"service.name", std::string(usual_service)},
                                              {"service.version", std::string(version())},
                                              {"host.name", printable(host.data())}};
  for (auto& [name, value] :
       pairs_in(environment("OTEL_RESOURCE_ATTRIBUTES"), "OTEL_RESOURCE_ATTRIBUTES")) {
    resource[name] = std::move(value);
  }
  if (const auto name = environment("OTEL_SERVICE_NAME"))
    resource["service.name"] = printable(*name);
  for (const auto& [name, value] : resource) options.resource.push_back({name, value});
  options.resource.push_back({"process.pid", int64_t{::getpid()}});
  return options;
}

}  // namespace tandem::tracing
