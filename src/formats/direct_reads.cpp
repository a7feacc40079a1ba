#include "formats/direct_reads.h"

#include <sys/mman.h>

#include <algorithm>

namespace tandem {
namespace {

// Reads into `out`, which may reach past the file's end, until it has the bytes that are needed.
void read_at_least(const MappedFile& file, int descriptor, uint64_t offset,
                   std::span<std::byte> out, size_t needed) {
  for (size_t done = 0; done < needed;) {
    const ssize_t count = ::pread(descriptor, out.data() + done, out.size() - done,
                                  static_cast<off_t>(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) {
      const int error = count < 0 ? errno : EIO;
      file.check_unchanged();
      fail("{}: cannot read it: {}. Check its disk.", file.path().string(), errno_text(error));
    }
    done += count;
  }
  file.check_unchanged();
}

}  // namespace

void DirectReads::Buffer::Unmap::operator()(std::byte* data) const { ::munmap(data, bytes); }

std::shared_ptr<const std::byte> DirectReads::read(const MappedFile& file, uint64_t offset,
                                                   uint64_t bytes) {
  constexpr uint64_t kSmallestDirectRead = 64 << 10;
  if (bytes < kSmallestDirectRead) {
    const auto copy = std::make_shared<std::vector<std::byte>>(bytes);
    read_at_least(file, file.descriptor(), offset, *copy, bytes);
    return {copy, copy->data()};
  }
  const size_t before = offset % kAlignment;
  const size_t room = (before + bytes + kAlignment - 1) / kAlignment * kAlignment;
  const std::shared_ptr<std::byte> buffer = borrow(room);
  read_at_least(file, descriptor_of(file), offset - before, {buffer.get(), room}, before + bytes);
  return {buffer, buffer.get() + before};
}

// The path may have been given to another file since, so the open one is opened again.
int DirectReads::descriptor_of(const MappedFile& file) {
  const std::lock_guard lock(mutex_);
  const auto [known, is_new] = reopened_.try_emplace(&file);
  try {
    if (is_new)
      known->second = std::make_unique<OpenFile>(fmt::format("/proc/self/fd/{}", file.descriptor()),
                                                 O_RDONLY | O_DIRECT);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // Some file systems have only cached reads.
  }
  return known->second ? known->second->descriptor() : file.descriptor();
}

std::shared_ptr<std::byte> DirectReads::borrow(size_t bytes) {
  const auto buffer = std::make_shared<Buffer>();
  {
    const std::lock_guard lock(mutex_);
    if (!spare_.empty()) {
      *buffer = std::move(spare_.back());
      spare_.pop_back();
    }
  }
  // One that is too small is replaced, so there are never more than were in use at once.
  if (!buffer->data || buffer->size() < bytes) {
    bytes += kAlignment;  // The next read of this size may straddle one more block.
    void* data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    ::madvise(data, bytes, MADV_HUGEPAGE);
    buffer->data = {static_cast<std::byte*>(data), Buffer::Unmap{bytes}};
  }
  return {buffer->data.get(), [self = shared_from_this(), buffer](std::byte* /*data*/) {
            const std::lock_guard lock(self->mutex_);
            self->spare_.push_back(std::move(*buffer));
          }};
}

}  // namespace tandem
