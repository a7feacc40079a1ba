#include "fleet/kubernetes/portability.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "history/history.h"

namespace tandem::fleet {
namespace {

// Whether `text` is a URL with user information or a query, either of which may hold a token.
bool may_hide_token(std::string_view text) {
  const size_t scheme = text.find("://");
  if (scheme == std::string_view::npos || text.find_first_of(" {\"") < scheme) return false;
  return text.find_first_of("@?", scheme) != std::string_view::npos;
}

void check_no_secret(const Setting& setting) {
  if (setting.flag == "--history" || setting.flag == "--postgres-db-url") {
    if (!history::has_password(setting.values.front())) return;
    fail(
        "'{}', on line {}, would put a password in the manifests. Take it out of the address, "
        "and put it in the fleet's Secret as postgres-password.",
        setting.key(), setting.line);
  }
  if (setting.flag.ends_with("-key") || setting.flag.ends_with("-password") ||
      std::ranges::any_of(setting.values, may_hide_token)) {
    fail(
        "'{}', on line {}, would put a key in the manifests. Put it in the fleet's Secret, as "
        "docs/guides/kubernetes.md shows.",
        setting.key(), setting.line);
  }
}

bool is_written_to(const Setting& setting) {
  return setting.flag == "--record" || setting.flag == "--cache-dir" || setting.flag == "--learn";
}

bool is_below(const std::string& path, const std::vector<std::string>& folders) {
  const auto normal = [](const std::filesystem::path& any) {
    return (any / "").lexically_normal().string();
  };
  return std::ranges::any_of(
      folders, [&](const std::string& folder) { return normal(path).starts_with(normal(folder)); });
}

// A pod's root filesystem is read-only.
void check_place_to_write(const Setting& setting, const std::vector<std::string>& writable) {
  if (setting.flag == "--history" && history::is_sqlite(setting.values.front())) {
    fail(
        "'history', on line {}, is a SQLite file, and a pod has no disk of its own to keep one on. "
        "Use postgresql://USER@HOST/DATABASE, or memory.",
        setting.line);
  }
  if (!is_written_to(setting) || is_below(setting.values.front(), writable)) return;
  fail(
      "'{}', on line {}, is on a pod's read-only root. Put it below /cache or /tmp, or mount a "
      "volume there with --values.",
      setting.key(), setting.line);
}

void check_pod_settings(const Settings& settings, const std::vector<std::string>& writable) {
  for (const Setting& setting : settings) {
    check_no_secret(setting);
    check_place_to_write(setting, writable);
    if (setting.flag.starts_with("--service-") || setting.flag.ends_with("selector")) {
      fail("the manifests choose '{}', on line {}. Leave it out.", setting.key(), setting.line);
    }
    if (setting.flag == "--history" && setting.values.front().starts_with("odbc:"))
      log::warn("'history', on line {}, needs an image of your own that has ODBC.", setting.line);
    if (setting.names_file && !is_below(setting.values.front(), writable)) {
      log::warn("'{}', on line {}, is a path in the pods. Add it to the image, or mount it.",
                setting.key(), setting.line);
    }
  }
}

}  // namespace

bool is_path(const std::string& source) {
  return source.starts_with('/') || source.starts_with('.') || is_listed(source);
}

void check_portable(const Fleet& fleet, const std::vector<std::string>& writable) {
  check_pod_settings(fleet.gateway, writable);
  for (const ModelSpec& model : fleet.models) {
    check_pod_settings(model.settings, writable);
    if (may_hide_token(model.source)) {
      fail(
          "the source of '{}' would put a token in the manifests. Give owner/name, and put the "
          "token in the fleet's Secret as hf-token.",
          model.name);
    }
    if (is_path(model.source)) {
      log::warn("the source of '{}' is a path in the pods. Add it to the image, or mount it.",
                model.name);
    }
    if (model.each.memory == 0) {
      log::warn("'{}' has no 'memory', so its pods ask for none and may fill half of a node.",
                model.name);
    }
  }
}

}  // namespace tandem::fleet
