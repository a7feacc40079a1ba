#include "fleet/hardware.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <sstream>

#include "base/log.h"
#include "fleet/process.h"

namespace tandem::fleet {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kPatience{10};
constexpr size_t kMostBytes = 1 << 20;

std::vector<std::string> split(const std::string& text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) {
    if (part.find_first_not_of(" \r") != std::string::npos) parts.push_back(part);
  }
  return parts;
}

size_t count_gpus() {
  const Pipe output = open_pipe();
  const int nowhere = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  Process::Spec spec;
  spec.words = {"nvidia-smi", "--query-gpu=index", "--format=csv,noheader"};
  spec.output = output.writing;
  spec.errors = nowhere;
  spec.kind = Process::Kind::foreign;
  Process tool(spec);
  for (const int descriptor : {output.writing, nowhere, tool.lifeline()}) ::close(descriptor);
  std::string text;
  bool ended = false;
  for (const auto deadline = Clock::now() + kPatience;
       !ended && Clock::now() < deadline && text.size() < kMostBytes;) {
    pollfd wait{output.reading, POLLIN, 0};
    ::poll(&wait, 1, 100);
    ended = !read_some(output.reading, text);
  }
  ::close(output.reading);
  if (ended && tool.wait().status == 0) {
    return std::ranges::count_if(split(text, '\n'), [](const std::string& line) {
      return line.find_first_not_of("0123456789 \r") == std::string::npos;
    });
  }
  log::info("nvidia-smi {}, so no GPU is counted.",
            ended ? "is missing or failed" : "did not finish");
  return 0;
}

std::vector<std::string> find_gpus() {
  std::vector<std::string> gpus(count_gpus());
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    std::vector<std::string> named = split(visible, ',');
    // CUDA reads the list up to its first invalid entry, for which people write -1.
    named.erase(std::ranges::find(named, "-1"), named.end());
    named.resize(std::min(named.size(), gpus.size()));
    return named;
  }
  for (size_t index = 0; index < gpus.size(); ++index) gpus[index] = std::to_string(index);
  return gpus;
}

}  // namespace

Hardware find_hardware(bool with_gpus) {
  const Machine& machine = this_machine();
  Hardware hardware{machine.cores, with_gpus ? find_gpus() : std::vector<std::string>(), {}};
  hardware.total = {std::ssize(hardware.gpus), machine.default_threads(), machine.memory_bytes};
  return hardware;
}

}  // namespace tandem::fleet
