#include "cli/terminal.h"

#include <fcntl.h>
#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "base/files.h"
#include "base/log.h"
#include "runtime/split/launcher.h"
#include "serving/signals.h"

namespace tandem::cli {
namespace {

constexpr int kHistoryLines = 1000;

std::atomic<bool> was_interrupted = false;

char* prompt_of(EditLine* editor) {
  void* prompt = nullptr;
  ::el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<char*>(prompt);
}

// The terminal brackets a paste with two escape sequences. This runs on the first.
unsigned char insert_paste(EditLine* editor, wint_t /*key*/) {
  constexpr std::wstring_view kEnd = L"\033[201~";
  std::wstring text;
  wchar_t previous = 0;
  for (wchar_t next = 0; !text.ends_with(kEnd); previous = next) {
    if (::el_wgetc(editor, &next) != 1) return CC_ERROR;
    if (next != L'\n' || previous != L'\r') text += next == L'\r' ? L'\n' : next;
  }
  text.resize(text.size() - kEnd.size());
  return text.empty() || ::el_winsertstr(editor, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
}

// Under the C locale, libedit drops every character outside ASCII.
EditLine* open_editor() {
  std::setlocale(LC_CTYPE, "");
  if (MB_CUR_MAX == 1) std::setlocale(LC_CTYPE, "C.UTF-8");
  return ::el_init("tandem", stdin, stderr, stderr);
}

void write_to_terminal(const char* text) {
  if (::isatty(STDERR_FILENO) != 0) std::fputs(text, stderr);
}

}  // namespace

InterruptGuard::InterruptGuard(Waits waits, int signal) : signal_(signal) {
  was_interrupted = false;
  struct sigaction action{};
  action.sa_handler = [](int) { was_interrupted = true; };
  if (signal == SIGHUP && serving::is_ignored(signal)) action.sa_handler = SIG_IGN;
  // A terminal that closes may send SIGHUP twice.
  action.sa_flags =
      (signal == SIGHUP ? 0 : SA_RESETHAND) | (waits == Waits::resume ? SA_RESTART : 0);
  ::sigaction(signal, &action, &previous_);
}

InterruptGuard::~InterruptGuard() { ::sigaction(signal_, &previous_, nullptr); }

const std::atomic<bool>& InterruptGuard::interrupted() { return was_interrupted; }

bool input_is_typed() {
  if (::isatty(STDIN_FILENO) != 0) return true;
  if (!find_launch()) return false;
  // mpirun passes its own input on through a pipe.
  std::error_code error;
  const std::string input =
      std::filesystem::read_symlink(fmt::format("/proc/{}/fd/0", ::getppid()), error);
  return input.starts_with("/dev/pts/") || input.starts_with("/dev/tty");
}

std::optional<std::string> read_piped_input(size_t max_bytes) {
  constexpr int kQuietMilliseconds = 2000;
  if (input_is_typed()) return std::nullopt;
  // nohup leaves standard input open for writing only.
  if ((::fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY) return "";
  if (pollfd input{STDIN_FILENO, POLLIN, 0}; ::poll(&input, 1, kQuietMilliseconds) == 0) {
    log::info("waiting for standard input to end. If it holds no text, add </dev/null.");
  }
  return std::string(without_bom(read_standard_input(max_bytes)));
}

LineEditor::LineEditor() : editor_(open_editor()), history_(::history_init()) {
  HistEvent event{};
  ::history(history_, &event, H_SETSIZE, kHistoryLines);
  ::el_set(editor_, EL_HIST, ::history, history_);
  ::el_set(editor_, EL_EDITOR, "emacs");
  ::el_set(editor_, EL_PROMPT, prompt_of);
  ::el_wset(editor_, EL_ADDFN, L"paste", L"Insert pasted text", insert_paste);
  ::el_set(editor_, EL_BIND, "\033[200~", "paste", nullptr);
  ::el_set(editor_, EL_BIND, "\033[1;5D", "ed-prev-word", nullptr);
  ::el_set(editor_, EL_BIND, "\033[1;5C", "em-next-word", nullptr);
  // Leave carriage returns untranslated, so that a pasted CRLF can count as one line break.
  ::el_set(editor_, EL_SETTY, "-d", "-icrnl", "-inlcr", nullptr);
}

LineEditor::~LineEditor() {
  ::el_end(editor_);
  ::history_end(history_);
}

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  const InterruptGuard guard(InterruptGuard::Waits::end);
  ::el_set(editor_, EL_CLIENTDATA, prompt);
  // Enter editing mode before showing the prompt, or the first keys would be read in the old mode.
  ::el_set(editor_, EL_PREP_TERM, 1);
  if (::isatty(STDIN_FILENO) != 0) write_to_terminal("\033[?2004h");
  if (::isatty(STDIN_FILENO) == 0) std::fputs(prompt, stderr);  // libedit then shows none.
  int length = 0;
  const char* text = ::el_gets(editor_, &length);
  write_to_terminal("\033[?2004l\r");
  if (text == nullptr || InterruptGuard::interrupted()) {
    write_to_terminal("\n");
    return std::nullopt;
  }
  std::string line = text;
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event{};
  if (!line.empty()) ::history(history_, &event, H_ENTER, line.c_str());
  return line;
}

std::optional<std::string> LineEditor::read_message() {
  constexpr std::string_view kFence = R"(""")";
  std::optional<std::string> line = read_line("> ");
  if (!line && InterruptGuard::interrupted()) return "";
  if (line != kFence) return line;
  std::string message;
  for (bool first = true; (line = read_line(". ")) && *line != kFence; first = false) {
    message += (first ? "" : "\n") + *line;
  }
  return line ? message : "";
}

}  // namespace tandem::cli
