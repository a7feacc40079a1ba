#include "fleet/process.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <sstream>
#include <utility>

#include "base/affinity.h"
#include "base/environment.h"
#include "base/error.h"
#include "serving/signals.h"

namespace tandem::fleet {
namespace {

constexpr int kCannotRun = 127;   // This is the status that a shell uses.
constexpr int kEndAll = SIGUSR1;  // This tells a keeper to end all its descendants.

// Visits the entries of `folder` whose names are numbers. It runs after a fork, so it must not
// allocate, as opendir would.
void for_each_number_in(const char* folder, const auto& visit) {
  const int descriptor = ::open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  alignas(dirent64) std::array<char, 4096> entries{};
  for (ssize_t size = 0;
       (size = ::syscall(SYS_getdents64, descriptor, entries.data(), entries.size())) > 0;) {
    for (const char* at = entries.data(); at < entries.data() + size;) {
      const long number = std::strtol(at + offsetof(dirent64, d_name), nullptr, 10);
      if (number > 0) visit(static_cast<int>(number), descriptor);
      at += reinterpret_cast<const dirent64*>(at)->d_reclen;
    }
  }
  ::close(descriptor);
}

void die_with(pid_t parent, int signal) {
  ::prctl(PR_SET_PDEATHSIG, signal);
  if (::getppid() != parent) ::_exit(kCannotRun);
}

// A keeper adopts its orphaned descendants, so this ends every one of them.
void end_children() {
  siginfo_t state{};
  const auto is_child = [&](pid_t pid) {
    return ::waitid(P_PID, pid, &state, WEXITED | WNOHANG | WNOWAIT) == 0;
  };
  for (bool found = true; std::exchange(found, false);) {
    for_each_number_in("/proc", [&](pid_t pid, int /*listing*/) {
      if (!is_child(pid) || ::kill(pid, SIGKILL) != 0) return;
      ::waitpid(pid, nullptr, 0);
      found = true;
    });
  }
}

// mpirun removes its ranks' shared memory and its own files on SIGTERM, which takes it up to 2 s.
void let_clean_up(pid_t launcher) {
  constexpr timespec kPause{0, 10'000'000};
  constexpr int kMostPauses = 500;
  ::kill(launcher, SIGTERM);
  ::kill(launcher, SIGCONT);
  for (int i = 0; i < kMostPauses && ::waitpid(launcher, nullptr, WNOHANG) == 0; ++i) {
    ::nanosleep(&kPause, nullptr);
  }
}

// Turns this process into a keeper, a subreaper that watches over one program. Returns only in a
// new child, which then runs the program. All signals must be blocked.
void become_keeper(bool of_launcher) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t keeper = ::getpid();
  const pid_t program = ::fork();
  if (program == 0) {
    die_with(keeper, of_launcher ? SIGTERM : SIGKILL);
    ::close(Process::kLifeline);
    return;
  }
  ::setpgid(0, 0);  // This lets it outlive a signal to the supervisor's whole group.
  sigset_t all;
  ::sigfillset(&all);
  int outcome = program > 0 ? 128 + SIGKILL : kCannotRun;
  bool running = program > 0;
  for (int signal = 0; running && signal != kEndAll;) {
    signal = ::sigwaitinfo(&all, nullptr);
    if (signal == SIGTERM) ::kill(program, SIGTERM);
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended != program) continue;
      outcome = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
      running = false;
    }
  }
  if (running && of_launcher) let_clean_up(program);
  end_children();
  ::_exit(outcome);
}

void close_all_from(int first) {
  constexpr long kCloseRange = 436;  // On every architecture. glibc 2.28 does not know the call.
  if (::syscall(kCloseRange, first, ~0U, 0) == 0) return;
  // Linux before 5.9 needs this.
  for_each_number_in("/proc/self/fd", [&](int descriptor, int listing) {
    if (descriptor >= first && descriptor != listing) ::close(descriptor);
  });
}

std::vector<std::string> environment_for(const Process::Spec& spec) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!spec.environment.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : spec.environment) {
    if (value) entries.push_back(name + "=" + *value);
  }
  return entries;
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// What a child needs is allocated before the fork, since another thread may hold the allocator's
// lock at that moment, and the child would wait for it forever.
struct Launch {
  explicit Launch(const Process::Spec& spec)
      : words(spec.words),
        environment(environment_for(spec)),
        cpus(spec.cpus),
        failure(fmt::format("error: cannot run {}: ", printable(spec.words[0]))) {}

  std::vector<std::string> words;
  std::vector<std::string> environment;
  CpuMask cpus;
  std::string failure;  // The start of the message, if the program cannot run.
  std::vector<char*> argv = pointers_to(words);
  std::vector<char*> envp = pointers_to(environment);
};

[[noreturn]] void run_child(const Process::Spec& spec, const Launch& launch, pid_t parent,
                            int lifeline) {
  die_with(parent, spec.kind == Process::Kind::tandem ? SIGKILL : kEndAll);
  if (spec.output) ::dup2(*spec.output, STDOUT_FILENO);
  if (spec.errors) ::dup2(*spec.errors, STDERR_FILENO);
  ::dup2(lifeline, Process::kLifeline);
  ::fcntl(Process::kLifeline, F_SETFD, 0);
  const bool is_launcher = spec.kind == Process::Kind::launcher;
  if (is_launcher) ::dup2(Process::kLifeline, STDOUT_FILENO);
  close_all_from(Process::kLifeline + 1);
  launch.cpus.bind();
  if (spec.kind != Process::Kind::tandem) become_keeper(is_launcher);
  // Only the supervisor should get Ctrl-C, since it stops things in order.
  if (spec.kind != Process::Kind::foreign) ::setpgid(0, 0);
  for (const int signal : {SIGINT, SIGTERM, SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_DFL);
  if (serving::Signals::is_under_nohup()) std::signal(SIGHUP, SIG_IGN);
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);

  if (!spec.folder || ::chdir(spec.folder->c_str()) == 0) {
    ::execvpe(launch.argv[0], launch.argv.data(), launch.envp.data());
  }
  const char* cause = std::strerror(errno);  // NOLINT(concurrency-mt-unsafe): one thread is left.
  for (const char* text : {launch.failure.c_str(), cause, ".\n"}) {
    if (::write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
  }
  ::_exit(kCannotRun);
}

}  // namespace

Pipe open_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot open a pipe: {}.", errno_text(errno));
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {ends[0], ends[1]};
}

bool read_some(int descriptor, std::string& text) {
  std::array<char, 1 << 16> buffer{};
  const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
  if (count > 0) text.append(buffer.data(), count);
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

std::string Process::Exit::text() const {
  return signal != 0 ? fmt::format("signal {}", signal) : fmt::format("exit status {}", status);
}

Process::Process(const Spec& spec) : kind_(spec.kind) {
  const Launch launch(spec);
  const Pipe lifeline = open_pipe();
  const pid_t parent = ::getpid();
  // Signals are blocked around the fork, or the child could run our handlers.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  pid_ = ::fork();
  if (pid_ == 0) run_child(spec, launch, parent, lifeline.writing);
  const int error = errno;
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  ::close(lifeline.writing);
  lifeline_ = lifeline.reading;
  if (pid_ > 0) return;
  ::close(lifeline_);
  fail("cannot start {}: {}.", printable(spec.words[0]), errno_text(error));
}

Process::~Process() {
  kill();
  // A keeper may be held up by a program that hangs in a driver.
  if (pid_ != 0 && kind_ != Kind::foreign) wait();
}

void Process::ask_to_stop() const {
  if (pid_ != 0) ::kill(pid_, SIGTERM);
}

void Process::kill() const {
  if (pid_ != 0) ::kill(pid_, kind_ == Kind::tandem ? SIGKILL : kEndAll);
}

std::string own_program() { return std::filesystem::read_symlink("/proc/self/exe"); }

bool is_on_path(std::string_view program) {
  std::istringstream folders(environment("PATH").value_or("/bin:/usr/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (::access((std::filesystem::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

void pin_threads(pid_t pid, const std::vector<int>& cpus) {
  const CpuMask mask(cpus);
  for_each_number_in(fmt::format("/proc/{}/task", pid).c_str(),
                     [&](pid_t thread, int /*listing*/) { mask.bind(thread); });
}

int open_pidfd(pid_t pid) {
  constexpr long kPidfdOpen = 434;  // On every architecture. glibc 2.28 does not know the call.
  return static_cast<int>(::syscall(kPidfdOpen, pid, 0));
}

Process::Exit Process::wait() {
  int status = 0;
  while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
  }
  pid_ = 0;
  if (!WIFEXITED(status)) return {.signal = WTERMSIG(status)};
  // mpirun reports a rank that a signal ended as a shell would, and so does its keeper.
  const int signal = WEXITSTATUS(status) - 128;
  if (kind_ == Kind::launcher && signal > 0 && signal < NSIG) return {.signal = signal};
  return {.status = WEXITSTATUS(status)};
}

}  // namespace tandem::fleet
