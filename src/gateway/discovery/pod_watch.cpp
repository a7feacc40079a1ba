#include "gateway/discovery/pod_watch.h"

#include <algorithm>
#include <random>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "hub/http.h"

namespace tandem::gateway {
namespace {

constexpr int kPageSize = 100;
constexpr seconds kListPatience{30};
// The server is asked to end each watch, so one that goes on for longer has stalled.
constexpr seconds kWatchTime{45};
constexpr seconds kWatchPatience{60};
constexpr seconds kSteadyTime{5};
constexpr seconds kLongestAskedPause{600};
constexpr size_t kMostEventBytes = 16 << 20;
constexpr int kGone = 410;
constexpr RetryOptions kPauses{.longest_delay = seconds(5), .multiplier = 2};

std::string describe_refusal(int status, std::string_view body) {
  if (status == kGone) return "";
  return fmt::format("it answered {}: {}{}", status, printable(read_status_message(body), 400),
                     status == 403 ? ". Let the service account list and watch pods, in "
                                     "--service-discovery-namespace or else everywhere"
                                   : "");
}

}  // namespace

PodWatch::PodWatch(Link& link, const DiscoveryOptions& options, std::string labels,
                   std::function<void()> changed)
    : link_(link),
      options_(options),
      labels_(std::move(labels)),
      changed_(std::move(changed)),
      deadline_(link.loop(), [this] { retry("the watch has stalled"); }),
      pause_(link.loop(), [this] { proceed(); }) {
  pause_.set({});
}

void PodWatch::proceed() {
  try {
    if (version_.empty()) {
      listed_.clear();
      list("");
      return;
    }
    const std::string query =
        fmt::format("watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                    kWatchTime.count(), hub::url_encode(version_));
    watch_ = link_.send(request_for(path(query)), *this);
    watch_start_ = Clock::now();
    deadline_.set(kWatchPatience);
  } catch (const Error& error) {
    retry(error.what());
  }
}

std::string PodWatch::path(std::string_view query) const {
  const std::string& space = options_.name_space;
  return fmt::format("/api/v1{}/pods?labelSelector={}&{}",
                     space.empty() ? "" : "/namespaces/" + hub::url_encode(space),
                     hub::url_encode(labels_), query);
}

// The kubelet replaces the token from time to time.
UpstreamRequest PodWatch::request_for(std::string_view path) const {
  const std::filesystem::path file = options_.account / "token";
  std::string token = read_text_file(file, 64 << 10);
  token.erase(token.find_last_not_of(" \n") + 1);
  if (token.empty() || !http::is_visible_ascii(token)) fail("{} holds no token", file.string());
  return {path, {{"Authorization", "Bearer " + token}}, nullptr, {}, ""};
}

void PodWatch::list(const std::string& from) {
  const std::string query = fmt::format("limit={}&continue={}", kPageSize, hub::url_encode(from));
  page_.emplace(link_, request_for(path(query)), kListPatience,
                [this](const Fetch::Result& result) {
                  page_.reset();
                  try {
                    on_page(result);
                  } catch (const Error& error) {
                    retry(error.what());
                  }
                });
}

void PodWatch::on_page(const Fetch::Result& result) {
  if (result.status != 200) {
    asked_pause_ = hub::parse_retry_after(result.retry_after);
    retry(result.status == 0 ? result.fault : describe_refusal(result.status, result.body));
    return;
  }
  const PodPage page = read_pod_page(result.body, options_.port);
  for (const Pod& pod : page.pods) {
    warn_if_newly_faulty(pod);
    listed_[pod.uid] = pod;
  }
  if (!page.next.empty()) {
    list(page.next);
    return;
  }
  ++lists_;
  pods_ = std::exchange(listed_, {});
  version_ = page.version;
  log::info("{} matches {} pod{}", printable(labels_, 400), pods_.size(),
            pods_.size() == 1 ? "" : "s");
  changed_();
  proceed();
}

void PodWatch::on_head(const http::Response& response) {
  status_ = response.status;
  if (!following()) {
    asked_pause_ = hub::parse_retry_after(http::find_header(response.headers, "Retry-After"));
    return;
  }
  ++watches_;
  if (!std::exchange(fault_, "").empty()) log::info("following {} again", printable(labels_, 400));
}

void PodWatch::on_data(std::string_view bytes) {
  unread_ += bytes;
  try {
    for (size_t end = 0; following() && (end = unread_.find('\n')) != std::string::npos;) {
      const std::string line = unread_.substr(0, end);
      unread_.erase(0, end + 1);
      take(read_pod_event(line, options_.port));
    }
    if (unread_.size() > kMostEventBytes) fail("an event is over 16 MiB");
  } catch (const Error& error) {
    version_.clear();  // Otherwise the same event would come again.
    retry(error.what());
  }
}

void PodWatch::take(PodEvent event) {
  version_ = event.version;
  if (event.kind == PodEvent::Kind::error) {
    asked_pause_ = seconds(event.retry_seconds);
    retry(event.status == kGone ? "" : fmt::format("the watch ended in error {}", event.status));
  } else if (event.kind == PodEvent::Kind::deleted) {
    pods_.erase(event.pod.uid);
    changed_();
  } else if (event.kind == PodEvent::Kind::changed) {
    warn_if_newly_faulty(event.pod);
    Pod& known = pods_[event.pod.uid];
    if (std::exchange(known, std::move(event.pod)) != known) changed_();
  }
}

void PodWatch::on_done() {
  // 504 is for a version from the future, as after etcd was restored from a backup.
  if (status_ == kGone || status_ == 504) version_.clear();
  retry(following() ? "" : describe_refusal(status_, unread_));
}

void PodWatch::warn_if_newly_faulty(const Pod& pod) const {
  const auto known = pods_.find(pod.uid);
  if (pod.fault.empty() || (known != pods_.end() && known->second.fault == pod.fault)) return;
  log::warn("pod {} is left out: {}", printable(pod.name), pod.fault);
}

void PodWatch::retry(const std::string& fault) {
  if (following() && Clock::now() - watch_start_ > kSteadyTime) retries_ = 0;
  watch_.reset();
  deadline_.cancel();
  status_ = 0;
  unread_.clear();
  if (!fault.empty() && std::exchange(fault_, fault) != fault) {
    log::warn("cannot follow {} at {}: {}. The known pods stay while it is tried again.",
              printable(labels_, 400), options_.api_server.text(), fault);
  }
  std::random_device dice;
  // The server's pause is added to ours, whose jitter spreads out the retries of its clients.
  pause_.set(std::clamp(std::exchange(asked_pause_, {}), seconds(), kLongestAskedPause) +
             kPauses.delay(retries_++, std::uniform_real_distribution()(dice)));
}

}  // namespace tandem::gateway
