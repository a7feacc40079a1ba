#include "rpc/tokenizer_archive.h"

#include <zip.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/files.h"
#include "base/mapped_file.h"
#include "base/temporary_folder.h"
#include "formats/gguf_header.h"
#include "hub/model_files.h"

namespace tandem::rpc {
namespace {

namespace fs = std::filesystem;

using Files = std::map<std::string, std::string>;
using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;
using Source = std::unique_ptr<zip_source_t, decltype(&zip_source_free)>;

constexpr const char* kGgufFile = "tokenizer.gguf";
constexpr time_t kFileTime = 946'728'000;
constexpr zip_uint32_t kQuickestLevel = 1;

std::vector<std::string> folder_files() {
  std::vector<std::string> names(hub::kOptionalFiles.begin(), hub::kOptionalFiles.end());
  names.insert(names.end(), hub::kTokenizerFiles.begin(), hub::kTokenizerFiles.end());
  names.emplace_back(hub::kToolTemplateFile);
  names.emplace_back("chat_template.json");
  return names;
}

Files read_files(const fs::path& path) {
  Files files;
  if (fs::is_directory(path)) {
    const std::string_view used =
        hub::tokenizer_file([&](std::string_view name) { return is_listed(path / name); });
    for (const std::string& name : folder_files()) {
      if (name != used && std::ranges::count(hub::kTokenizerFiles, name) > 0) continue;
      if (is_listed(path / name)) files[name] = read_file(path / name, kMostTokenizerBytes);
    }
  } else {
    const MappedFile file(gguf_part_names(path.string()).front());
    const auto bytes = gguf_metadata_bytes(file.bytes(), file.path().string());
    files[kGgufFile].assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return files;
}

// Neither copies `bytes`.
Source source_of(std::string_view bytes) {
  return {zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr), zip_source_free};
}

Archive open_archive(const Source& source, int flags) {
  Archive archive(zip_open_from_source(source.get(), flags, nullptr), zip_discard);
  if (!archive) fail("the tokenizer's archive is no ZIP file");
  zip_source_keep(source.get());  // The archive frees it too.
  return archive;
}

void add_file(zip_t* archive, const std::string& name, std::string_view content) {
  Source source = source_of(content);
  const zip_int64_t index = zip_file_add(archive, name.c_str(), source.get(), 0);
  if (index < 0) fail("cannot pack {}: {}", name, zip_strerror(archive));
  std::ignore = source.release();
  zip_file_set_mtime(archive, index, kFileTime, 0);
  zip_set_file_compression(archive, index, ZIP_CM_DEFLATE, kQuickestLevel);
}

// Returns false if the archive has no such file.
bool extract(zip_t* archive, const std::string& name, const fs::path& folder) {
  zip_stat_t entry;
  if (zip_stat(archive, name.c_str(), 0, &entry) != 0) return false;
  if (entry.size > kMostTokenizerBytes) fail("the tokenizer's {} is over 256 MiB", name);
  const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(
      zip_fopen_index(archive, entry.index, 0), zip_fclose);
  std::string content(entry.size, '\0');
  char beyond = 0;  // The checksum is tested at the end.
  if (!file || zip_fread(file.get(), content.data(), content.size()) != std::ssize(content) ||
      zip_fread(file.get(), &beyond, 1) != 0) {
    fail("the tokenizer's {} is damaged", name);
  }
  fs::create_directories((folder / name).parent_path());
  write_file(folder / name, content);
  return true;
}

}  // namespace

std::string pack_tokenizer(const fs::path& folder_or_gguf) {
  const Files files = read_files(folder_or_gguf);
  const Source output = source_of({});
  Archive archive = open_archive(output, ZIP_TRUNCATE);
  for (const auto& [name, content] : files) add_file(archive.get(), name, content);
  if (zip_close(archive.get()) != 0) {
    fail("cannot pack the tokenizer: {}", zip_strerror(archive.get()));
  }
  std::ignore = archive.release();

  zip_stat_t packed;
  std::string bytes(zip_source_stat(output.get(), &packed) == 0 ? packed.size : 0, '\0');
  if (bytes.empty() || zip_source_open(output.get()) != 0 ||
      zip_source_read(output.get(), bytes.data(), bytes.size()) != std::ssize(bytes)) {
    fail("cannot pack the tokenizer: {}", zip_error_strerror(zip_source_error(output.get())));
  }
  return bytes;
}

std::shared_ptr<const Tokenizer> unpack_tokenizer(std::string_view archive) {
  const Archive zip = open_archive(source_of(archive), ZIP_RDONLY);
  const TemporaryFolder folder;
  if (extract(zip.get(), kGgufFile, folder.path())) {
    return Tokenizer::load(folder.path() / kGgufFile);
  }
  for (const std::string& name : folder_files()) extract(zip.get(), name, folder.path());
  return Tokenizer::load(folder.path());
}

}  // namespace tandem::rpc
