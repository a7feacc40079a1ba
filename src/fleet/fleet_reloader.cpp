#include "fleet/fleet_reloader.h"

#include <algorithm>
#include <utility>

namespace tandem::fleet {
namespace {

// The gateway's flags that start like this can change while it runs. See Gateway::reconfigure.
constexpr std::string_view kLiveFlags[]{"--api-key",
                                        "--admin-api-key",
                                        "--ssl-",
                                        "--log-",
                                        "--policy",
                                        "--prefill-policy",
                                        "--decode-policy",
                                        "--cache-threshold",
                                        "--balance-",
                                        "--retry-",
                                        "--disable-retries",
                                        "--health-",
                                        "--queue-",
                                        "--rate-limit-",
                                        "--max-concurrent-requests",
                                        "--request-timeout",
                                        "--shutdown-timeout",
                                        "--disable-health-check"};

void check_gateway_can_follow(const Settings& running, const Settings& wanted) {
  for (const auto& [own, others] : {std::pair{&running, &wanted}, {&wanted, &running}}) {
    for (const Setting& setting : *own) {
      const auto is_live = [&](std::string_view start) { return setting.flag.starts_with(start); };
      const Setting* other = find_setting(*others, setting.flag);
      if (std::ranges::any_of(kLiveFlags, is_live) || (other && other->values == setting.values))
        continue;
      fail("the gateway's '{}' cannot change while it runs. Undo that, or restart the fleet.",
           setting.key());
    }
  }
}

const Profile& successor_of(const Profile& active, const Fleet& fleet) {
  const auto same = std::ranges::find(fleet.profiles, active.name, &Profile::name);
  if (same != fleet.profiles.end()) return *same;
  if (fleet.profiles.size() == 1) return fleet.profiles.front();
  fail("the file has lost the active profile '{}'. Switch to another first, or put it back.",
       active.name);
}

}  // namespace

FleetReloader::FleetReloader(http::EventLoop& loop, Supervisor& supervisor,
                             gateway::Gateway& gateway, std::function<Reading()> read)
    : loop_(loop),
      supervisor_(supervisor),
      gateway_(gateway),
      read_(std::move(read)),
      timer_(loop, [this] { advance(); }) {}

void FleetReloader::request(std::optional<std::string> program, ControlSocket::Reply reply) {
  // A reload that has yet to begin will read what this signal is about.
  if (!reply && requests_.size() > 1) return;
  requests_.push_back({std::move(program), std::move(reply)});
  advance();
}

void FleetReloader::advance() {
  if (stage_ != Stage::idle || requests_.empty()) return;
  if (supervisor_.switching()) {
    timer_.set(std::chrono::milliseconds(50));
    return;
  }
  try {
    reading_ ? apply(*std::exchange(reading_, std::nullopt)) : read();
  } catch (const Error& error) {
    conclude(error.what());
  }
}

void FleetReloader::read() {
  log::info("reading the fleet file again");
  stage_ = Stage::reading;
  static_cast<void>(thread_.submit([this] {
    try {
      loop_.post([this, reading = read_()] {
        reading_ = reading;
        stage_ = Stage::idle;
        advance();
      });
    } catch (const std::exception& error) {
      loop_.post([this, fault = std::string(error.what())] { conclude(fault); });
    }
  }));
}

void FleetReloader::apply(Reading reading) {
  const Revision& running = *supervisor_.revision();
  check_gateway_can_follow(running.fleet.gateway, reading.fleet.gateway);
  gateway_.check_can_become(reading.gateway);
  const std::optional<std::string>& program = requests_.front().program;
  const auto next = std::make_shared<const Revision>(Revision{std::move(reading.fleet),
                                                              program.value_or(running.program),
                                                              program ? ++rolls_ : running.roll});
  supervisor_.switch_to(
      next, successor_of(supervisor_.active(), next->fleet),
      [this, options = reading.gateway, logging = reading.log](const auto& fault) {
        if (!fault) {
          gateway_.reconfigure(options);
          log::configure(logging);
        }
        conclude(fault);
      });
  stage_ = Stage::applying;
}

void FleetReloader::conclude(const std::optional<std::string>& fault) {
  const std::string text =
      fault ? "the fleet stays as it was: " + *fault : supervisor_.status_table();
  if (fault) {
    log::warn("{}", text);
  } else {
    log::info("reloaded: serving the profile '{}'", supervisor_.active().name);
  }
  if (const ControlSocket::Reply& reply = requests_.front().reply) reply(!fault, text);
  requests_.pop_front();
  stage_ = Stage::idle;
  timer_.set({});
}

}  // namespace tandem::fleet
