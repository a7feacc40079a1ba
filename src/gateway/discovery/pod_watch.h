#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "gateway/backends/fetch.h"
#include "gateway/discovery/pods.h"
#include "gateway/options.h"

namespace tandem::gateway {

// Tracks the pods that one selector matches, by list and watch. While the API server is
// unreachable, the pods stay as they last were.
class PodWatch final : private Link::Listener {
 public:
  using Pods = std::map<std::string, Pod>;  // The keys are uids.

  // `link` and `options` must outlive this.
  PodWatch(Link& link, const DiscoveryOptions& options, std::string labels,
           std::function<void()> changed);

  [[nodiscard]] const Pods& pods() const { return pods_; }
  [[nodiscard]] bool following() const { return status_ == 200; }
  [[nodiscard]] uint64_t lists() const { return lists_; }
  [[nodiscard]] uint64_t watches() const { return watches_; }

 private:
  void proceed();
  [[nodiscard]] std::string path(std::string_view query) const;
  [[nodiscard]] UpstreamRequest request_for(std::string_view path) const;
  void list(const std::string& from);
  void on_page(const Fetch::Result& result);

  void on_head(const http::Response& response) override;
  void on_data(std::string_view bytes) override;
  void on_done() override;
  void on_failure(const std::string& cause) override { retry(cause); }
  void take(PodEvent event);
  void warn_if_newly_faulty(const Pod& pod) const;

  // An empty `fault` means a routine restart, which is not worth a warning.
  void retry(const std::string& fault);

  Link& link_;
  const DiscoveryOptions& options_;
  std::string labels_;
  std::function<void()> changed_;
  Pods pods_;
  std::string version_;  // A watch continues from this version. It is empty when a list is due.

  std::optional<Fetch> page_;
  Pods listed_;  // These are the pods of the list's pages so far.
  std::unique_ptr<Link::Call> watch_;
  int status_ = 0;  // This is the watch's HTTP status.
  std::string unread_;
  Clock::time_point watch_start_;
  http::Timer deadline_;
  http::Timer pause_;

  int retries_ = 0;        // This counts the retries in quick succession.
  seconds asked_pause_{};  // The API server asked for this pause before the next try.
  std::string fault_;
  uint64_t lists_ = 0;
  uint64_t watches_ = 0;
};

}  // namespace tandem::gateway
