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
  // This is empty unless the pod is running, ready and not being deleted.
  std::vector<std::string> urls;
  std::string fault;  // This says what is wrong with the pod's annotations, if anything.

  bool operator==(const Pod&) const = default;
};

struct PodPage {
  std::vector<Pod> pods;
  std::string version;
  std::string next;  // This is empty on the last page.
};

struct PodEvent {
  enum class Kind : uint8_t { changed, deleted, bookmark, error };

  Kind kind = Kind::error;
  Pod pod;
  std::string version;
  int status = 0;             // Only an error event has a status.
  int64_t retry_seconds = 0;  // An error may ask for this pause.
};

// `port` is for pods that name none.
PodPage read_pod_page(std::string_view body, int port);
PodEvent read_pod_event(std::string_view line, int port);

// Returns the message of a Status object, or else nothing.
std::string read_status_message(std::string_view body);

}  // namespace tandem::gateway
