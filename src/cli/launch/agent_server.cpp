#include "cli/launch/agent_server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "api/random_id.h"
#include "api/served_model.h"
#include "base/files.h"
#include "base/log.h"
#include "base/user_cache.h"
#include "bench/remote_server.h"
#include "hub/resolve.h"
#include "models/checkpoint.h"

namespace tandem::cli {
namespace {

// Any socket on the port counts, whichever address it has.
bool is_only_listener(int port) {
  bool is_ours = false;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream sockets(table);
    for (std::string line; std::getline(sockets, line);) {
      std::istringstream columns(line);
      std::string local;
      std::string state;
      std::string owner;
      std::string other;
      columns >> other >> local >> other >> state >> other >> other >> other >> owner;
      if (state != "0A" || !local.ends_with(fmt::format(":{:04X}", port))) continue;
      if (owner != std::to_string(::geteuid())) return false;
      is_ours = true;
    }
  }
  return is_ours;
}

bool is_entry_of(const JsonValue& entry, const std::string& model) {
  std::vector<std::string> aliases;
  for (const JsonValue& alias : entry["aliases"].items()) aliases.push_back(alias.text());
  return entry["id"].string() == model || entry["root"].string() == model ||
         api::is_alias(model, aliases);
}

std::string last_line_of(const std::filesystem::path& file) {
  std::ifstream lines(file);
  std::string last;
  for (std::string line; std::getline(lines, line);) last = line;
  return last.starts_with("error: ") ? last.substr(std::string_view("error: ").size()) : last;
}

// Each server holds a lock on its log, so that one which starts beside it takes another.
std::pair<std::filesystem::path, int> open_unused_log(const std::filesystem::path& folder) {
  for (int number = 1;; ++number) {
    const auto file = folder / (number == 1 ? "server.log" : fmt::format("server-{}.log", number));
    const int log = ::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log >= 0 && ::flock(log, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      ::close(log);
      continue;
    }
    if (log >= 0 && ::ftruncate(log, 0) == 0) return {file, log};
    fail("cannot write {}: {}. Set XDG_CACHE_HOME to a folder of yours.", file.string(),
         errno_text(errno));
  }
}

}  // namespace

AgentBackend backend_at(std::string url, const std::optional<std::string>& key,
                        const std::string& model) {
  for (const std::string_view ending : {"/", "/v1"}) {
    if (url.ends_with(ending)) url.resize(url.size() - ending.size());
  }
  const bench::RemoteServer server{url, key};
  const auto find_entry = [&] {
    const std::vector<JsonValue> entries = server.list_models();
    const auto found = std::ranges::find_if(
        entries, [&](const JsonValue& entry) { return is_entry_of(entry, model); });
    if (found == entries.end())
      fail("{} has no model '{}'. Name one of its /v1/models.", server.shown(), printable(model));
    return *found;
  };
  JsonValue entry = find_entry();
  // Only a loaded model knows how much context the memory allows. Unloading it during a pause would
  // lose the agent's prompts.
  if (entry["status"].string().value_or("loaded") != "loaded" || entry["expires_at"].is_set()) {
    server.load(entry["id"].text(), std::chrono::hours(1));
    entry = find_entry();
  }
  const std::optional<int64_t> context = entry["max_model_len"].integer();
  if (!context)
    fail("{} does not say how long the model's context is. Use a tandem server.", server.shown());
  return {url, key.value_or("unused"), entry["id"].text(), *context};
}

std::optional<AgentBackend> find_own_backend(const std::optional<std::string>& key,
                                             const std::string& model) {
  constexpr int kUsualPort = 8000;
  if (!is_only_listener(kUsualPort)) return std::nullopt;
  try {
    return backend_at(fmt::format("http://127.0.0.1:{}", kUsualPort), key, model);
  } catch (const Error& error) {
    log::debug("{}", error.what());
    return std::nullopt;
  }
}

AgentServer::AgentServer(const std::string& model, const std::vector<std::string>& flags) {
  // A download shows its progress here, and not in the log.
  const auto checkpoint = Checkpoint::open(resolve_model(model, Need::weights));
  if (checkpoint->encoder() || checkpoint->speech())
    fail("{} does not chat. Name a language model that calls tools.", model);
  const std::filesystem::path folder = user_cache_folder() / "launch";
  if (const std::error_code error = make_writable_folder(folder))
    fail("cannot use {}: {}. Set XDG_CACHE_HOME to a folder of yours.", folder.string(),
         error.message());
  const auto [log_file, log] = open_unused_log(folder);
  const std::string key = api::random_id(32);
  fleet::Process::Spec spec;
  // The key is new at each start, and must not keep the next one from these prefixes.
  spec.words = {std::filesystem::read_symlink("/proc/self/exe"),
                "serve",
                model,
                "--port=0",
                "--history=memory",
                "--share-prefix-cache",
                "--shutdown-timeout=0",
                "--cache-dir=" + (folder / "prefixes").string(),
                fmt::format("--ready-fd={}", fleet::Process::kLifeline)};
  spec.words.insert(spec.words.end(), flags.begin(), flags.end());
  spec.environment["TANDEM_API_KEY"] = key;
  spec.output = spec.errors = log;
  log::info("loading {}; the server's log is {}", model, log_file.string());
  fleet::Process& process = process_.emplace(spec);
  ::close(log);

  std::string url;
  for (pollfd ready{process.lifeline(), POLLIN, 0}; !url.ends_with('\n');) {
    ::poll(&ready, 1, -1);
    if (!fleet::read_some(process.lifeline(), url))
      fail("the server ended with {}: {}", process.wait().text(), last_line_of(log_file));
  }
  url.pop_back();
  backend_ = backend_at(url, key, model);
}

AgentServer::~AgentServer() {
  if (!process_) return;
  process_->ask_to_stop();
  process_->wait();
  ::close(process_->lifeline());
}

}  // namespace tandem::cli
