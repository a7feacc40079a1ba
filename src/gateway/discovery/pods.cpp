#include "gateway/discovery/pods.h"

#include <simdjson.h>

#include <algorithm>
#include <charconv>
#include <sstream>

#include "base/error.h"
#include "http/url.h"

namespace tandem::gateway {
namespace {

using Json = simdjson::simdjson_result<simdjson::dom::element>;

std::string text_of(const Json& value) {
  std::string_view text;
  return value.get_string().get(text) == simdjson::SUCCESS ? std::string(text) : "";
}

std::string required_text(const Json& metadata, const char* key) {
  std::string text = text_of(metadata[key]);
  if (text.empty()) fail("its answer has no {}", key);
  return text;
}

std::vector<Json> items_of(const Json& value) {
  std::vector<Json> items;
  if (simdjson::dom::array list; value.get_array().get(list) == simdjson::SUCCESS) {
    for (const simdjson::dom::element item : list) items.emplace_back(simdjson::dom::element(item));
  }
  return items;
}

bool takes_requests(const Json& pod) {
  return text_of(pod["metadata"]["deletionTimestamp"]).empty() &&
         text_of(pod["status"]["phase"]) == "Running" && !text_of(pod["status"]["podIP"]).empty() &&
         std::ranges::any_of(items_of(pod["status"]["conditions"]), [](const Json& condition) {
           return text_of(condition["type"]) == "Ready" && text_of(condition["status"]) == "True";
         });
}

std::vector<int> ports_in(std::string list) {
  std::vector<int> ports;
  std::ranges::replace(list, ',', ' ');
  std::istringstream words(list);
  for (std::string word; words >> word;) {
    int port = 0;
    const char* last = word.data() + word.size();
    if (std::from_chars(word.data(), last, port).ptr != last || port < 1 || port > 65535) {
      fail("its {} has '{}'. List ports, as in 8000,8001.", kPortsAnnotation, printable(word));
    }
    ports.push_back(port);
  }
  return ports;
}

std::vector<std::string> urls_of(const Json& pod, int usual_port) {
  const Json annotations = pod["metadata"]["annotations"];
  std::string protocol = text_of(annotations[kProtocolAnnotation]);
  if (protocol.empty()) protocol = "http";
  if (protocol != "http" && protocol != "https" && protocol != "grpc" && protocol != "grpcs") {
    fail("its {} is '{}'. Use http, https, grpc or grpcs.", kProtocolAnnotation,
         printable(protocol));
  }
  std::vector<int> ports = ports_in(text_of(annotations[kPortsAnnotation]));
  if (ports.empty()) ports = {usual_port};
  const std::string address = text_of(pod["status"]["podIP"]);
  std::vector<std::string> urls(ports.size());
  std::ranges::transform(ports, urls.begin(), [&](int port) {
    return protocol + "://" + http::Url{false, address, port, ""}.authority_with_port();
  });
  return urls;
}

Pod read_pod(const Json& object, int port) {
  const Json metadata = object["metadata"];
  Pod pod{required_text(metadata, "uid"), text_of(metadata["name"]), {}, ""};
  try {
    if (takes_requests(object)) pod.urls = urls_of(object, port);
  } catch (const Error& error) {
    pod.fault = error.what();
  }
  return pod;
}

}  // namespace

PodPage read_pod_page(std::string_view body, int port) {
  simdjson::dom::parser parser;
  const Json list = parser.parse(body.data(), body.size());
  PodPage page{{},
               required_text(list["metadata"], "resourceVersion"),
               text_of(list["metadata"]["continue"])};
  for (const Json& item : items_of(list["items"])) page.pods.push_back(read_pod(item, port));
  return page;
}

PodEvent read_pod_event(std::string_view line, int port) {
  simdjson::dom::parser parser;
  const Json root = parser.parse(line.data(), line.size());
  const std::string type = required_text(root, "type");
  const Json object = root["object"];
  PodEvent event;
  if (type == "ERROR") {
    int64_t code = 0;
    if (object["code"].get(code) == simdjson::SUCCESS) event.status = static_cast<int>(code);
    int64_t wait = 0;
    if (object["details"]["retryAfterSeconds"].get(wait) == simdjson::SUCCESS)
      event.retry_seconds = wait;
    return event;
  }
  event.version = required_text(object["metadata"], "resourceVersion");
  event.kind = type == "BOOKMARK"  ? PodEvent::Kind::bookmark
               : type == "DELETED" ? PodEvent::Kind::deleted
                                   : PodEvent::Kind::changed;
  if (event.kind != PodEvent::Kind::bookmark) event.pod = read_pod(object, port);
  return event;
}

std::string read_status_message(std::string_view body) {
  simdjson::dom::parser parser;
  return text_of(parser.parse(body.data(), body.size())["message"]);
}

}  // namespace tandem::gateway
