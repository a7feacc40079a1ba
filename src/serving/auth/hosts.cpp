#include "serving/auth/hosts.h"

#include <arpa/inet.h>

#include <algorithm>

namespace tandem::serving {
namespace {

// Takes the name from "name:port" or "[address]:port".
std::string_view host_name(std::string_view authority) {
  if (authority.starts_with('[')) return authority.substr(1, authority.find(']') - 1);
  return authority.substr(0, authority.rfind(':'));
}

bool names_loopback(std::string_view name) {
  in_addr address{};
  return name.ends_with(".localhost") ||
         (name.starts_with("127.") &&
          ::inet_pton(AF_INET, std::string(name).c_str(), &address) == 1);
}

}  // namespace

void AllowedHosts::add(std::string_view host) {
  const bool has_port = std::ranges::count(host, ':') == 1 || host.find("]:") != std::string::npos;
  if (host != "*" && (has_port || host.find_first_of("/*") != std::string_view::npos)) {
    fail<UsageError>(
        "--allowed-hosts takes '*' or names such as llm.example.com, with no scheme, port or "
        "pattern, not '{}'.",
        printable(host));
  }
  hosts_.emplace_back(host.starts_with('[') ? host_name(host) : host);
}

bool AllowedHosts::allow(const http::Request& request) const {
  const std::string_view authority = request.header("Host");
  const std::string_view name = host_name(authority);
  // Every browser sends the header.
  return authority.empty() || names_loopback(name) ||
         std::ranges::any_of(hosts_, [&](const std::string& allowed) {
           return allowed == "*" || http::equal_ignoring_case(allowed, name);
         });
}

}  // namespace tandem::serving
