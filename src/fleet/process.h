#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tandem::fleet {

// A child process, which ends when this object does or this process dies, however it dies. Only
// the main thread may start one.
class Process {
 public:
  // The child holds the far end of lifeline() as this descriptor, until it exits.
  static constexpr int kLifeline = 3;

  // Any but tandem runs under a keeper: a process that holds the lifeline, and ends whatever the
  // program leaves behind.
  enum class Kind : uint8_t {
    tandem,
    foreign,   // It shares our terminal.
    launcher,  // It writes its output to the lifeline, and has time to clean up when it is killed.
  };

  struct Spec {
    std::vector<std::string> words;  // The program is looked up in PATH.
    // Changes to the environment. An empty value removes a variable.
    std::map<std::string, std::optional<std::string>> environment;
    std::vector<int> cpus;      // Empty allows every CPU.
    std::optional<int> output;  // Without this, the child shares our output.
    std::optional<int> errors;
    Kind kind = Kind::tandem;
    std::optional<std::filesystem::path> folder;  // Without this, it starts in our folder.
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

  // Blocks until the process exits, which takes almost no time once the lifeline has closed.
  Exit wait();

 private:
  pid_t pid_ = 0;  // 0 once it is reaped.
  int lifeline_ = -1;
  Kind kind_;
};

// Returns the path of the program that is running.
std::string own_program();

// Tells whether a Process would find this program.
bool is_on_path(std::string_view program);

// Pins all the threads of a process. With no CPUs, it changes nothing.
void pin_threads(pid_t pid, const std::vector<int>& cpus);

// Returns a descriptor that becomes readable when the process ends, or -1 before Linux 5.3.
int open_pidfd(pid_t pid);

struct Pipe {
  int reading;  // This end is non-blocking.
  int writing;
};

Pipe open_pipe();

// Appends some of the available bytes to `text`. Returns false at the end of the stream.
bool read_some(int descriptor, std::string& text);

}  // namespace tandem::fleet
