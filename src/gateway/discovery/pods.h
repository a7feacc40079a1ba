#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Reads what Kubernetes' API says of pods. Anything malformed is an Error.
namespace tandem::gateway {

inline constexpr const char* kProtocolAnnotation = "tandem/protocol";
inline constexpr const char* kPortsAnnotation = "smg.ai/worker-ports";

struct Pod {
  std::string uid;
  std::string name;
  std::vector<std::string> urls;  // None unless it is running, ready and not being deleted.
  std::string fault;              // Of its annotations.

  bool operator==(const Pod&) const = default;
};

struct PodPage {
  std::vector<Pod> pods;
  std::string version;
  std::string next;  // Empty on the last page.
};

struct PodEvent {
  enum class Kind : uint8_t { changed, deleted, bookmark, error };

  Kind kind = Kind::error;
  Pod pod;
  std::string version;
  int status = 0;             // Of an error.
  int64_t retry_seconds = 0;  // How long an error asks us to wait.
};

// `port` is for pods that name none.
PodPage read_pod_page(std::string_view body, int port);
PodEvent read_pod_event(std::string_view line, int port);

// The message of a Status object, or else nothing.
std::string read_status_message(std::string_view body);

}  // namespace tandem::gateway
