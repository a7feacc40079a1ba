#include "base/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>

#include "base/byte_size.h"
#include "base/error.h"

namespace tandem {
namespace {

class OpenFile {
 public:
  OpenFile(const std::filesystem::path& path, int flags)
      : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags)) {
    if (descriptor_ < 0) fail("{}: cannot open it: {}.", path.string(), errno_text(errno));
  }
  ~OpenFile() { ::close(descriptor_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  [[nodiscard]] int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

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
  return read_all(OpenFile(path, 0).descriptor(), path.string(), max_bytes);
}

std::string read_standard_input(size_t max_bytes) {
  return read_all(STDIN_FILENO, "standard input", max_bytes);
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  std::FILE* file = std::fopen(path.c_str(), "we");
  const bool written =
      file != nullptr && std::fwrite(content.data(), 1, content.size(), file) == content.size();
  const bool closed = file != nullptr && std::fclose(file) == 0;
  if (!written || !closed) fail("{}: cannot write it: {}.", path.string(), errno_text(errno));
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

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  // Opening a pipe would otherwise wait for a writer.
  const OpenFile file(path_, O_NONBLOCK);
  struct stat status{};
  if (::fstat(file.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) {
    fail("{}: not a regular file.", path_.string());
  }
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) fail("{}: cannot map it: {}.", path_.string(), errno_text(errno));
  bytes_ = {static_cast<const std::byte*>(address), size};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  const auto into_page = static_cast<size_t>(range.data() - bytes_.data()) % ::getpagesize();
  ::madvise(const_cast<std::byte*>(range.data() - into_page), range.size() + into_page,
            MADV_DONTNEED);
}

}  // namespace tandem
