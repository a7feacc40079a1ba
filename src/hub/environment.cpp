#include "hub/environment.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <set>

#include "base/environment.h"
#include "base/error.h"
#include "base/files.h"
#include "hub/model_id.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

bool is_on(const char* name) {
  const std::string value = lower_case(environment(name).value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

fs::path home_folder() {
  if (const auto home = environment("HOME")) return *home;
  if (const passwd* user = ::getpwuid(::getuid())) return user->pw_dir;
  fail("there is no home folder for the model cache. Set HF_HOME.");
}

std::optional<fs::path> path_in(const char* name) {
  const std::optional<std::string> value = environment(name);
  if (!value) return std::nullopt;
  if (*value == "~" || value->starts_with("~/")) return home_folder().string() + value->substr(1);
  return fs::absolute(*value);
}

fs::path hf_home() {
  if (const auto home = path_in("HF_HOME")) return *home;
  const std::optional<fs::path> caches = path_in("XDG_CACHE_HOME");
  return (caches ? *caches : home_folder() / ".cache") / "huggingface";
}

}  // namespace

fs::path cache_folder() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const auto folder = path_in(name)) return *folder;
  }
  return hf_home() / "hub";
}

std::string endpoint() {
  std::string url = environment("HF_ENDPOINT").value_or("https://huggingface.co");
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    fail("HF_ENDPOINT should start with https:// or http://.");
  }
  while (url.ends_with('/')) url.pop_back();
  return url;
}

std::optional<std::string> token() {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return std::nullopt;
  std::string source = "HF_TOKEN";
  std::optional<std::string> text = environment(source.c_str());
  if (!text) text = environment((source = "HUGGING_FACE_HUB_TOKEN").c_str());
  if (!text) {
    const std::optional<fs::path> named = path_in("HF_TOKEN_PATH");
    source = named ? *named : hf_home() / "token";
    std::error_code ignored;
    if (!fs::is_regular_file(source, ignored)) return std::nullopt;
    text = read_text_file(source, 1 << 16);
  }
  constexpr std::string_view kSpace = " \t\r\n";
  text->erase(0, text->find_first_not_of(kSpace));
  text->erase(text->find_last_not_of(kSpace) + 1);
  if (std::ranges::any_of(*text, [](unsigned char byte) { return byte <= ' ' || byte > '~'; })) {
    fail("{}: the token holds a space or a character that no token has. Copy it again.", source);
  }
  return text->empty() ? std::nullopt : text;
}

bool is_offline() { return is_on("HF_HUB_OFFLINE") || is_on("TRANSFORMERS_OFFLINE"); }

bool shows_progress() { return !is_on("HF_HUB_DISABLE_PROGRESS_BARS"); }

int stall_seconds() {
  const std::string text = environment("HF_HUB_DOWNLOAD_TIMEOUT").value_or("30");
  int64_t seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || *end != '\0' || seconds < 1) {
    fail("HF_HUB_DOWNLOAD_TIMEOUT is '{}', but should be a whole number of seconds.",
         printable(text));
  }
  // libcurl stores this timeout in a short.
  return static_cast<int>(std::min<int64_t>(seconds, 32767));
}

std::string trusted_certificates() {
  std::set<std::string> seen;
  std::string certificates;
  for (const char* name : {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}) {
    const std::optional<std::string> path = environment(name);
    std::error_code ignored;
    if (!path || !seen.insert(*path).second || fs::is_directory(*path, ignored)) continue;
    try {
      certificates += read_text_file(*path, size_t{16} << 20) + "\n";
    } catch (const Error& error) {
      fail("{} names {}", name, error.what());
    }
  }
  return certificates;
}

}  // namespace tandem::hub
