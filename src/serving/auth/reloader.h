#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "http/event_loop.h"
#include "http/tls.h"
#include "serving/auth/api_keys.h"

namespace tandem::serving {

// Reads the key file and the certificate again when they change. A file with a fault changes
// nothing, and gets a warning.
class Reloader {
 public:
  Reloader(http::EventLoop& loop, ApiKeys keys, std::optional<http::TlsContext> tls);

  // Reads them now, changed or not.
  void reload();

 private:
  struct Source {
    std::string_view what;
    std::function<std::vector<std::filesystem::path>()> files;
    std::function<void()> read;
    std::string stamp_when_read;
    std::string last_stamp;
  };

  static void take_up(Source& source);
  void poll();

  std::vector<Source> sources_;
  http::Timer timer_;
};

}  // namespace tandem::serving
