#include "hub/download.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <memory>

#include "base/byte_size.h"
#include "base/log.h"
#include "base/mapped_file.h"
#include "base/progress_bar.h"
#include "hub/download_watch.h"
#include "hub/environment.h"

namespace tandem::hub {
namespace {

namespace fs = std::filesystem;

std::optional<uint64_t> size_of(const fs::path& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

bool has_hash(const fs::path& path, const std::string& expected) {
  const MappedFile file(path);
  const bool is_git_blob = expected.size() == 40;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(),
                                                                   EVP_MD_CTX_free);
  if (EVP_DigestInit(context.get(), is_git_blob ? EVP_sha1() : EVP_sha256()) != 1) {
    fail("OpenSSL cannot compute checksums. Check its configuration (OPENSSL_CONF).");
  }
  if (is_git_blob) {
    const std::string prefix = fmt::format("blob {}", file.bytes().size());
    EVP_DigestUpdate(context.get(), prefix.c_str(), prefix.size() + 1);
  }
  for (std::span<const std::byte> rest = file.bytes(); !rest.empty();) {
    const auto piece = rest.first(std::min<size_t>(rest.size(), 16 << 20));
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
    file.release(piece);
    rest = rest.subspan(piece.size());
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest.data(), &size);
  std::string hex;
  for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
  return hex == expected;
}

bool is_intact(const fs::path& path, const RemoteFile& file, Trust trust) {
  return size_of(path) == file.size && (trust == Trust::size || has_hash(path, file.hash));
}

// Fetches the file's bytes from position `from` on into `out`, and shows the progress.
void receive(RemoteRepo& remote, const RemoteFile& file, uint64_t from, const WritableFile& out) {
  using namespace std::chrono_literals;
  const std::string name = printable(file.name);
  const std::string size = format_bytes(file.size);
  if (from > 0) {
    log::info("resuming {} at {} of {}", name, format_bytes(from), size);
  } else {
    log::info("downloading {} ({})", name, size);
    out.truncate();
  }
  const auto share = [&](uint64_t bytes) {
    return static_cast<double>(bytes) / static_cast<double>(std::max<uint64_t>(file.size, 1));
  };
  ProgressBar bar(share(from), 10s);
  uint64_t received = 0;
  double next_redraw = 0;
  remote.read(file, from, file.size, [&](uint64_t position, std::string_view bytes) {
    if (position == 0) out.truncate();
    out.write_at(position, bytes);
    received += bytes.size();
    const double seconds = std::max(bar.seconds(), 1e-3);
    if (seconds < next_redraw) return;
    next_redraw = seconds + 0.1;
    const uint64_t done = position + bytes.size();
    DownloadWatch::report({file.name, file.hash, done, file.size});
    if (!shows_progress()) return;
    const auto speed = static_cast<uint64_t>(static_cast<double>(received) / seconds);
    bar.show(share(done), fmt::format("{} of {}, {}/s: {}", format_bytes(done), size,
                                      format_bytes(speed), name));
  });
}

void fetch_blob(RemoteRepo& remote, const RepoCache& cache, const RemoteFile& file) {
  const fs::path partial = cache.partial_blob(file.hash);
  const WritableFile out(partial);
  const auto arrives_intact = [&](uint64_t from) {
    receive(remote, file, from, out);
    return is_intact(partial, file, Trust::hash);
  };
  // A bad checksum may come from what an earlier run left, so a resumed download is retried from
  // the start.
  const uint64_t kept = size_of(partial).value_or(0);
  const bool resumed = kept > 0 && kept <= file.size && arrives_intact(kept);
  if (!resumed && !arrives_intact(0)) {
    std::error_code ignored;
    fs::remove(partial, ignored);
    throw DownloadError(fmt::format(
        "{} arrived with the wrong checksum, and was discarded. Check your proxy, and try again.",
        printable(file.name)));
  }
  out.rename_to(cache.blob(file.hash));
  DownloadWatch::report({file.name, file.hash, file.size, file.size});
}

}  // namespace

void download(RemoteRepo& remote, const RepoCache& cache, const std::string& commit,
              const RemoteFile& file, Trust trust) {
  const fs::path entry = cache.snapshot(commit) / file.name;
  const bool was_there = size_of(entry).has_value();
  // This is checked before taking the lock, which is impossible in a read-only cache.
  if (is_intact(entry, file, trust)) return;
  if (was_there) log::warn("{} is damaged, and will be replaced.", entry.string());

  const FileLock lock(cache.lock(file.hash), printable(file.name));
  if (!was_there && is_intact(entry, file, Trust::size)) return;
  if (!is_intact(cache.blob(file.hash), file, trust)) fetch_blob(remote, cache, file);
  cache.link(file.hash, commit, file.name);
}

uint64_t bytes_to_download(const RepoCache& cache, const std::string& commit,
                           const RemoteFile& file) {
  if (is_intact(cache.snapshot(commit) / file.name, file, Trust::size) ||
      is_intact(cache.blob(file.hash), file, Trust::size)) {
    return 0;
  }
  return file.size - std::min(file.size, size_of(cache.partial_blob(file.hash)).value_or(0));
}

}  // namespace tandem::hub
