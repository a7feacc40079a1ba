#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace tandem::fleet {

// A child process, which ends when this object does or this process dies, however it dies. Only
// the main thread may start one.
class Process {
 public:
  // The child holds the far end of lifeline() as this descriptor, until it exits.
  static constexpr int kLifeline = 3;

  struct Spec {
    std::vector<std::string> words;  // The program is looked up in PATH.
    std::map<std::string, std::optional<std::string>> environment;  // Changes; empty ones remove.
    std::vector<int> cpus;                                          // Empty for all.
    std::optional<int> output;                                      // Else it shares ours.
    std::optional<int> errors;
    // Someone else's program. It shares our terminal, and runs under a keeper that holds the
    // lifeline and ends whatever the program leaves behind.
    bool foreign = false;
    std::optional<std::filesystem::path> folder;  // Else it starts in ours.
  };

  struct Exit {
    int status = 0;
    int signal = 0;

    [[nodiscard]] std::string text() const;
  };

  explicit Process(const Spec& spec);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }

  // A non-blocking pipe for the caller to read and close.
  [[nodiscard]] int lifeline() const { return lifeline_; }

  void ask_to_stop() const;
  void kill() const;
  void pin(const std::vector<int>& cpus) const;  // All its threads.

  // Blocks, but hardly once the lifeline has ended.
  Exit wait();

 private:
  pid_t pid_ = 0;  // 0 once it is reaped.
  int lifeline_ = -1;
  bool foreign_;
};

struct Pipe {
  int reading;  // Does not block.
  int writing;
};

Pipe open_pipe();

// Appends some of what is there to read. False at the end.
bool read_some(int descriptor, std::string& text);

}  // namespace tandem::fleet
