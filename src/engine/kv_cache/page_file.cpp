#include "engine/kv_cache/page_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"

namespace tandem::page_file {
namespace {

struct Header {
  std::array<char, 8> magic;
  uint64_t version;
  uint64_t page_bytes;
  Digest key;
  uint64_t checksum;

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == kHeaderBytes);

Header header_of(const Digest& key, std::span<const std::byte> page) {
  return {{'T', 'A', 'N', 'D', 'E', 'M', 'K', 'V'}, kVersion, page.size(), key, checksum(page)};
}

class File {
 public:
  // The path may be a link or a pipe, so opening it neither follows nor blocks.
  File(const std::filesystem::path& path, int flags)
      : path_(path),
        descriptor_(::open(path.c_str(), flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600)) {
    if (descriptor_ < 0) fail_with(errno);
  }
  ~File() { ::close(descriptor_); }
  File(const File&) = delete;
  File& operator=(const File&) = delete;

  template <class Byte, class Transfer>
  void transfer(std::span<Byte> bytes, Transfer call) const {
    while (!bytes.empty()) {
      const ssize_t done = call(descriptor_, bytes.data(), bytes.size());
      if (done < 0 && errno == EINTR) continue;
      if (done < 0) fail_with(errno);
      if (done == 0) fail("{}: cut short", path_.string());
      bytes = bytes.subspan(done);
    }
  }

 private:
  [[noreturn]] void fail_with(int code) const {
    const std::string message = fmt::format("{}: {}", path_.string(), errno_text(code));
    if (code == ENOSPC || code == EDQUOT) throw DiskFull(message);
    throw Error(message);
  }

  std::filesystem::path path_;
  int descriptor_;
};

}  // namespace

std::string header(const Digest& key, std::span<const std::byte> page) {
  const Header fields = header_of(key, page);
  return {reinterpret_cast<const char*>(&fields), sizeof fields};
}

void write(const std::filesystem::path& path, const Digest& key, std::span<const std::byte> page) {
  const Header header = header_of(key, page);
  ::unlink(path.c_str());
  const File file(path, O_WRONLY | O_CREAT | O_EXCL);
  try {
    file.transfer(std::as_bytes(std::span(&header, 1)), ::write);
    file.transfer(page, ::write);
  } catch (const Error&) {
    ::unlink(path.c_str());
    throw;
  }
}

void read(const std::filesystem::path& path, const Digest& key, std::span<std::byte> page) {
  const File file(path, O_RDONLY);
  Header header{};
  file.transfer(std::as_writable_bytes(std::span(&header, 1)), ::read);
  file.transfer(page, ::read);
  if (header != header_of(key, page)) fail("{}: its content is damaged", path.string());
}

}  // namespace tandem::page_file
