#include "fleet/run_fleet.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/rand.h>

#include <csignal>
#include <cstdlib>
#include <deque>
#include <sstream>
#include <utility>

#include "base/environment.h"
#include "base/hashing.h"
#include "base/log.h"
#include "fleet/supervisor.h"
#include "gateway/admin_routes.h"
#include "gateway/gateway.h"
#include "serving/handler.h"
#include "serving/signals.h"

namespace tandem::fleet {
namespace {

using serving::BodyPtr;
using serving::Handler;
using Fault = std::optional<std::string>;
using Seconds = std::chrono::seconds;

constexpr Seconds kTimeToTidy{10};

std::string random_key() {
  Digest secret{};
  if (RAND_bytes(secret.data(), sizeof secret) != 1) fail("the system gives no random numbers.");
  return to_hex(secret);
}

// A wildcard address can be listened on, but not connected to.
std::string url_for_clients(const std::string& url) {
  http::Url parsed = http::Url::parse(url);
  if (parsed.host == "0.0.0.0") parsed.host = "127.0.0.1";
  if (parsed.host == "::") parsed.host = "::1";
  return parsed.text();
}

// OpenAI's clients insist on a key.
std::string client_key(const Fleet& fleet) {
  if (const Setting* keys = find_setting(fleet.gateway, "--api-key")) return keys->values.front();
  if (const Setting* file = find_setting(fleet.gateway, "--api-key-file")) {
    return serving::ApiKeys().read_file(file->values.front());
  }
  return environment("TANDEM_API_KEY").value_or(environment("OPENAI_API_KEY").value_or("unused"));
}

class FleetRun {
 public:
  FleetRun(const Reading& first, const RunOptions& options)
      : first_(std::make_shared<const Revision>(Revision{first.fleet, own_program()})),
        options_(options),
        signals_(
            loop_, [this] { interrupt(); }, [this] { reload(); }),
        gateway_(loop_, first.gateway),
        url_(url_for_clients(gateway_.url())),
        supervisor_(loop_, options.workers, gateway_.registry()) {
    if (options.read_again) {
      reloader_.emplace(loop_, supervisor_, gateway_, options.read_again);
      control_.emplace(loop_, options.file, std::bind_front(&FleetReloader::request, &*reloader_));
    }
    gateway_.more_metrics = [this](serving::MetricsPage& page) {
      page.counter("tandem:fleet_worker_failures_total", "Workers that ended unasked.",
                   supervisor_.worker_failures());
    };
    gateway_.admin_routes().add("GET", "/fleet", [this](Handler& handler, const BodyPtr& /*body*/) {
      handler.respond(200, serving::kJson, supervisor_.status_json());
    });
    gateway_.admin_routes().add("POST", "/fleet", [this](Handler& handler, const BodyPtr& body) {
      switch_for(handler, api::parse_admin_body(body));
    });
    for (const Profile& profile : first_->fleet.profiles) {
      if (options.profile.value_or(profile.name) == profile.name) turns_.push_back(&profile);
    }
    if (options.command.empty()) turns_.resize(1);
    // This fails before any worker starts.
    for (const Profile* profile : turns_) outside_specs(*profile);
    take_turn();
  }

  void run() {
    loop_.run();
    if (!faults_.empty()) fail("{}", fmt::join(faults_, "\nerror: "));
    if (reloader_ && reloader_->is_reading()) {
      log::info("stopped while reloading");
      std::_Exit(EXIT_SUCCESS);
    }
  }

 private:
  void reload() {
    gateway_.reload_files();
    if (reloader_) {
      reloader_->request(std::nullopt, nullptr);
    } else {
      log::warn("the fleet stays as it was: it runs a command, or has no file to read again.");
    }
  }

  void switch_for(Handler& handler, api::Fields fields) {
    const RevisionPtr revision = supervisor_.revision();
    const Profile& profile =
        revision->fleet.profile(fields["profile"].required().string().value_or(""));
    fields.report_unread();
    if (!options_.command.empty() && !command_) {
      throw http::StatusError(409, "fleet_busy",
                              "The fleet is between commands. Try again shortly.", 1);
    }
    // The switch continues even if its client disconnects.
    const auto wait = std::make_shared<serving::Task>();
    supervisor_.switch_to(revision, profile,
                          [this, &handler, weak = std::weak_ptr(wait)](const Fault& fault) {
                            if (fault) {
                              log::warn("{}", *fault);
                            } else {
                              note_ready();
                            }
                            if (const auto waiting = weak.lock(); waiting && fault) {
                              handler.report(http::StatusError(500, "profile_failed", *fault));
                            } else if (waiting) {
                              handler.respond(200, serving::kJson, supervisor_.status_json());
                            }
                          });
    handler.attach(wait);
  }

  void take_turn() {
    if (turns_.empty() || ending_) {
      end();
    } else if (supervisor_.switching()) {  // A command asked for a switch, and then exited.
      pause_.set(std::chrono::milliseconds(50));
    } else {
      supervisor_.switch_to(first_, *turns_.front(),
                            [this](const Fault& fault) { begin_turn(fault); });
    }
  }

  void begin_turn(const Fault& fault) {
    if (fault) {
      end_turn(fault);
      return;
    }
    note_ready();
    if (options_.announce && !std::exchange(announced_, true)) options_.announce(url_);
    if (options_.command.empty() || ending_) return;
    Process::Spec spec;
    spec.words = options_.command;
    spec.kind = Process::Kind::foreign;
    spec.folder = options_.command_folder;
    spec.environment = {{"OPENAI_BASE_URL", url_ + "/v1"},
                        {"OPENAI_API_KEY", client_key(first_->fleet)},
                        {"TANDEM_PROFILE", turns_.front()->name}};
    command_ = std::make_unique<Process>(spec);
    lifeline_.emplace(loop_, command_->lifeline(), [this] { on_command_ended(); }).await_readable();
  }

  void on_command_ended() {
    if (std::string nothing; lifeline_ && read_some(lifeline_->descriptor(), nothing)) {
      lifeline_->await_readable();
      return;
    }
    const Process::Exit exit = std::exchange(command_, nullptr)->wait();
    end_turn(exit.status == 0 && exit.signal == 0
                 ? Fault()
                 : fmt::format("the command ended with {} under the profile '{}'.", exit.text(),
                               turns_.front()->name));
  }

  void end_turn(const Fault& fault) {
    if (fault) faults_.push_back(*fault);
    turns_.pop_front();
    take_turn();
  }

  void note_ready() const {
    std::istringstream rows(supervisor_.status_table());
    for (std::string row; std::getline(rows, row);) log::info("{}", row);
    log::info("ready: serving the profile '{}' at {}", supervisor_.active().name, url_);
  }

  void interrupt() {
    if (std::exchange(ending_, true)) return;
    if (!options_.command.empty()) faults_.emplace_back("a signal stopped the run.");
    if (command_) {
      // Ctrl-C has reached the command too, and it may be cleaning up.
      stop_command_.set(serving::Signals::received() == SIGINT ? kTimeToTidy : Seconds());
    } else {
      end();
    }
  }

  void end() {
    ending_ = true;
    if (std::exchange(draining_, true)) return;
    gateway_.drain([this] { supervisor_.stop([this] { loop_.stop(); }); });
  }

  RevisionPtr first_;  // Only a fleet without a command gets another.
  const RunOptions& options_;
  http::EventLoop loop_;
  serving::Signals signals_;
  gateway::Gateway gateway_;
  std::string url_;
  Supervisor supervisor_;
  std::optional<FleetReloader> reloader_;
  std::optional<ControlSocket> control_;
  http::Timer pause_{loop_, [this] { take_turn(); }};
  http::Timer stop_command_{loop_, [this] {
                              if (command_) command_->ask_to_stop();
                            }};

  std::deque<const Profile*> turns_;  // The profiles still to run. The first is in progress.
  std::unique_ptr<Process> command_;
  std::optional<http::Watch> lifeline_;
  std::vector<std::string> faults_;
  bool announced_ = false;
  bool ending_ = false;
  bool draining_ = false;
};

}  // namespace

void run_fleet(Reading first, RunOptions options) {
  gateway::GatewayOptions& gateway = first.gateway;
  if (gateway.peer_key.empty()) gateway.peer_key = random_key();
  options.workers.peer_key = gateway.peer_key;
  // Without a worker key, other users of this machine could bypass the gateway's key.
  const bool needs_key = gateway.worker_key.empty() && !gateway.frontend.keys.empty();
  options.workers.worker_key = needs_key ? random_key() : gateway.worker_key;
  FleetRun(first, options).run();
  log::info("stopped");
}

}  // namespace tandem::fleet
