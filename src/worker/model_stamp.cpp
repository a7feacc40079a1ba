#include "worker/model_stamp.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "formats/gguf_header.h"

namespace tandem::worker {
namespace {

// A folder may also hold logs and caches, whose changes mean nothing.
bool may_belong_to_model(const std::filesystem::path& file) {
  constexpr std::array kEndings{".safetensors", ".json", ".jinja"};
  return std::ranges::count(kEndings, file.extension()) > 0 || file.filename() == "merges.txt";
}

// Pipelines and embedding models keep their parts one folder down, and none goes deeper.
void list_model_files(const std::filesystem::path& folder, bool descend,
                      std::vector<std::filesystem::path>& files) {
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(folder, gone), end; entry != end;
       entry.increment(gone)) {
    if (may_belong_to_model(entry->path())) {
      files.push_back(entry->path());
    } else if (descend && entry->is_directory(gone)) {
      list_model_files(entry->path(), false, files);
    }
  }
}

}  // namespace

ModelStamp::ModelStamp(std::vector<std::filesystem::path> paths)
    : paths_(std::move(paths)), states_(look()) {}

void ModelStamp::add(const std::filesystem::path& path) {
  paths_.push_back(path);
  states_.merge(ModelStamp({path}).states_);
}

ModelStamp::States ModelStamp::look() const {
  std::vector<std::filesystem::path> files;
  for (const std::filesystem::path& path : paths_) {
    if (std::error_code gone; std::filesystem::is_directory(path, gone)) {
      list_model_files(path, true, files);
    } else {
      std::ranges::copy(gguf_part_names(path.string()), std::back_inserter(files));
    }
  }
  States states;
  for (const std::filesystem::path& file : files) {
    // The time is ctime, since a copy may bring its old mtime along.
    struct stat status{};
    if (::stat(file.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) continue;
    states[file] = {static_cast<int64_t>(status.st_dev), static_cast<int64_t>(status.st_ino),
                    status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }
  return states;
}

std::optional<std::filesystem::path> ModelStamp::changed_file() const {
  const States now = look();
  const auto [old, fresh] = std::ranges::mismatch(states_, now);
  if (old == states_.end()) return fresh == now.end() ? std::nullopt : std::optional(fresh->first);
  return fresh == now.end() ? old->first : std::min(old->first, fresh->first);
}

uint64_t ModelStamp::bytes() const {
  uint64_t bytes = 0;
  for (const auto& [file, state] : states_) bytes += state[2];
  return bytes;
}

void ModelStamp::guard(const std::function<void()>& read) const {
  const MappingGuard mappings;
  const auto check = [&] {
    if (const auto file = changed_file()) {
      fail("{} changed while the model was being read. Try again once its files are whole.",
           file->string());
    }
    if (mappings.failed()) {
      fail("a file of {} could not be read to its end. Check its disk.", paths_.front().string());
    }
  };
  try {
    read();
  } catch (const std::exception&) {
    check();
    throw;
  }
  check();
}

}  // namespace tandem::worker
