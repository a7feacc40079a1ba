#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "base/mapped_file.h"

namespace tandem {

// Reads parts of files into buffers, for weights that are read while a model runs. Large reads go
// around the page cache, which would hold a second copy and push other memory out. Unlike with a
// mapping, a file that has changed is an Error and no signal. Any thread may call it.
class DirectReads : public std::enable_shared_from_this<DirectReads> {
 public:
  // The file must outlive this object.
  std::shared_ptr<const std::byte> read(const MappedFile& file, uint64_t offset, uint64_t bytes);

 private:
  static constexpr size_t kAlignment = 4096;

  struct Buffer {
    struct Unmap {
      size_t bytes;
      void operator()(std::byte* data) const;
    };
    std::unique_ptr<std::byte, Unmap> data;

    [[nodiscard]] size_t size() const { return data.get_deleter().bytes; }
  };

  int descriptor_of(const MappedFile& file);
  std::shared_ptr<std::byte> borrow(size_t bytes);

  std::mutex mutex_;
  std::map<const MappedFile*, std::unique_ptr<OpenFile>> reopened_;
  std::vector<Buffer>
      spare_;  // Fresh memory would cost more to clear than the disk takes to fill it.
};

}  // namespace tandem
