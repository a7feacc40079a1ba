#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "http/event_loop.h"

namespace tandem::fleet {

// How `tandem up --reload` and `--roll` reach the supervisor of their fleet file. A roll names a
// program to run, so this is no HTTP route: only the supervisor's own user and root may ask.
class ControlSocket {
 public:
  using Reply = std::function<void(bool succeeded, const std::string& text)>;
  // There is a program for a roll, and none for a reload.
  using Handle = std::function<void(std::optional<std::string> program, Reply reply)>;

  ControlSocket(http::EventLoop& loop, const std::filesystem::path& fleet_file, Handle handle);

 private:
  void listen(const std::string& name);
  void accept(http::Watch& listener);
  void read(std::list<std::shared_ptr<http::Watch>>::iterator place);

  http::EventLoop& loop_;
  Handle handle_;
  std::list<std::shared_ptr<http::Watch>> askers_;
  std::deque<http::Watch> listeners_;
};

// Waits for the change, and returns the fleet's status. A refusal is an Error.
std::string ask_supervisor(const std::filesystem::path& fleet_file,
                           const std::optional<std::string>& program);

}  // namespace tandem::fleet
