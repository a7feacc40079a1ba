#include "base/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <csignal>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace tandem {

// What the SIGBUS handler knows about one mapping. The handler cannot take a lock, so these form a
// list that only grows, and whose free entries are reused.
struct MappedRange {
  std::atomic<bool> taken = true;
  std::atomic<const std::byte*> start = nullptr;  // Null unless the other fields are valid.
  std::atomic<size_t> size = 0;
  std::atomic<const char*> path = nullptr;
  std::atomic<MappingGuard*> guard = nullptr;
  MappedRange* next = nullptr;

  [[nodiscard]] bool holds(const void* address) const {
    const std::byte* first = start;
    // Reading `start` twice proves that `size` does not belong to a later mapping.
    return first != nullptr && address >= first && address < first + size && first == start;
  }

  // Maps zeros over the file, so that the read that faulted can continue. Returns false if the
  // mapping has no guard.
  [[nodiscard]] bool fill_with_zeros() const {
    MappingGuard* const told = guard;
    if (told == nullptr) return false;
    told->failed_ = true;
    return ::mmap(const_cast<std::byte*>(start.load()), size, PROT_READ,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1, 0) != MAP_FAILED;
  }
};

namespace {

std::atomic<MappedRange*> mapped_ranges = nullptr;
thread_local MappingGuard* thread_guard = nullptr;
struct sigaction earlier_bus_action{};

[[noreturn]] void exit_over(const char* path) {
  // Several threads may be reading the file, and one message is enough.
  static std::atomic<bool> exiting = false;
  while (exiting.exchange(true)) ::pause();
  for (const char* text : {"error: ", path,
                           ": it was truncated, or its disk failed, while it was being read. Run "
                           "this again once the file is whole.\n"}) {
    if (::write(STDERR_FILENO, text, std::strlen(text)) < 0) break;
  }
  ::_exit(EXIT_FAILURE);
}

void on_bus_error(int /*number*/, siginfo_t* info, void* /*context*/) {
  for (const MappedRange* range = mapped_ranges; range != nullptr; range = range->next) {
    if (info->si_code != BUS_ADRERR || !range->holds(info->si_addr)) continue;
    if (!range->fill_with_zeros()) exit_over(range->path);
    return;
  }
  ::sigaction(SIGBUS, &earlier_bus_action, nullptr);
  ::raise(SIGBUS);
}

MappedRange& take_range() {
  static std::once_flag handled;
  std::call_once(handled, [] {
    struct sigaction action{};
    action.sa_sigaction = on_bus_error;
    action.sa_flags = SA_SIGINFO;
    ::sigaction(SIGBUS, &action, &earlier_bus_action);
  });
  for (MappedRange* range = mapped_ranges; range != nullptr; range = range->next) {
    if (!range->taken.exchange(true)) return *range;
  }
  auto* range = new MappedRange;
  range->next = mapped_ranges;
  while (!mapped_ranges.compare_exchange_weak(range->next, range)) {
  }
  return *range;
}

}  // namespace

// Without O_NONBLOCK, opening a pipe would wait for a writer.
MappedFile::MappedFile(std::filesystem::path path)
    : path_(std::move(path)), file_(path_, O_RDONLY | O_NONBLOCK) {
  struct stat status{};
  if (::fstat(file_.descriptor(), &status) != 0 || !S_ISREG(status.st_mode)) {
    fail("{}: not a regular file.", path_.string());
  }
  modified_ = status.st_mtim;
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* address = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_.descriptor(), 0);
  if (address == MAP_FAILED) fail("{}: cannot map it: {}.", path_.string(), errno_text(errno));
  bytes_ = {static_cast<const std::byte*>(address), size};
  range_ = &take_range();
  range_->size = size;
  range_->path = path_.c_str();
  range_->guard = thread_guard;
  range_->start = bytes_.data();
}

MappedFile::~MappedFile() {
  if (range_ == nullptr) return;
  range_->start = nullptr;
  range_->taken = false;
  ::munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size());
}

bool MappedFile::has_changed() const {
  struct stat status{};
  return ::fstat(file_.descriptor(), &status) != 0 || status.st_size != std::ssize(bytes_) ||
         status.st_mtim.tv_sec != modified_.tv_sec || status.st_mtim.tv_nsec != modified_.tv_nsec;
}

void MappedFile::check_unchanged() const {
  if (!has_changed()) return;
  fail("{}: it changed while it was being read. Start tandem again once the file is whole.",
       path_.string());
}

void MappedFile::release(std::span<const std::byte> range) const {
  if (range.empty()) return;
  // A fault also maps the pages before it, as far back as the start of a huge page.
  constexpr size_t kHugePage = 2 << 20;
  const auto before = std::min<size_t>(reinterpret_cast<uintptr_t>(range.data()) % kHugePage,
                                       range.data() - bytes_.data());
  ::madvise(const_cast<std::byte*>(range.data() - before), range.size() + before, MADV_DONTNEED);
}

std::shared_ptr<const std::byte> MappedFile::lend(const std::shared_ptr<const MappedFile>& file,
                                                  uint64_t offset, uint64_t bytes) {
  file->check_unchanged();
  const std::span<const std::byte> range = file->bytes().subspan(offset, bytes);
  return {range.data(), [file, range](const std::byte*) { file->release(range); }};
}

MappingGuard::MappingGuard() { thread_guard = this; }

MappingGuard::~MappingGuard() {
  thread_guard = nullptr;
  for (MappedRange* range = mapped_ranges; range != nullptr; range = range->next) {
    MappingGuard* self = this;
    range->guard.compare_exchange_strong(self, nullptr);
  }
}

}  // namespace tandem
