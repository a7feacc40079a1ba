#include "base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/open_file.h"

namespace tandem {
namespace {

std::string read_all(int descriptor, const std::string& name, size_t max_bytes) {
  const auto check_size = [&](size_t size) {
    if (size > max_bytes) fail("{}: larger than the limit of {}.", name, format_bytes(max_bytes));
  };
  std::string content;
  struct stat status{};
  if (::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode)) {
    check_size(status.st_size);
    content.reserve(status.st_size);
  }
  std::array<char, 1 << 16> buffer{};
  while (true) {
    const ssize_t count = ::read(descriptor, buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) fail("{}: cannot read it: {}.", name, errno_text(errno));
    check_size(content.size() + count);
    content.append(buffer.data(), count);
  }
}

}  // namespace

bool is_listed(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

std::string read_file(const std::filesystem::path& path, size_t max_bytes) {
  return read_all(OpenFile(path, O_RDONLY).descriptor(), path.string(), max_bytes);
}

std::string read_standard_input(size_t max_bytes) {
  return read_all(STDIN_FILENO, "standard input", max_bytes);
}

std::error_code make_writable_folder(const std::filesystem::path& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (!error && ::access(path.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  return error;
}

std::string_view without_bom(std::string_view text) {
  constexpr std::string_view kBom = "\xEF\xBB\xBF";
  return text.starts_with(kBom) ? text.substr(kBom.size()) : text;
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  return plain_text(read_file(path, max_bytes), path.string());
}

std::string plain_text(std::string_view raw, std::string_view name) {
  if (raw.starts_with("\xFF\xFE") || raw.starts_with("\xFE\xFF")) {
    fail("{}: the text is UTF-16. Save it as UTF-8.", name);
  }
  std::string text;
  text.reserve(raw.size());
  for (const char byte : without_bom(raw)) {
    if (byte == '\n' && text.ends_with('\r')) text.pop_back();
    text += byte;
  }
  return text;
}

}  // namespace tandem
