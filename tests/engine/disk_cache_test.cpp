#include "engine/kv_cache/disk_cache.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "base/files.h"
#include "engine/channel.h"
#include "support/errors.h"
#include "support/files.h"

namespace tandem {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

constexpr size_t kPageBytes = 4000;
constexpr uint64_t kFileBytes = 4096;

std::vector<std::byte> page_of(uint8_t name) { return std::vector(kPageBytes, std::byte{name}); }

class Disk : public ::testing::Test {
 protected:
  std::unique_ptr<DiskCache> open(uint64_t pages = 100, const std::string& numerics = "cpu-1") {
    return std::make_unique<DiskCache>(
        DiskCache::Options{folder.path(), numerics, pages * kFileBytes, kPageBytes, 1 << 20},
        [this] { bell.ring(); });
  }

  static void keep(DiskCache& cache, std::initializer_list<uint8_t> names, int64_t stamp) {
    for (const uint8_t name : names) {
      auto page = page_of(name);
      ASSERT_TRUE(cache.keep({name}, stamp--, DeviceBytes(page)));
    }
  }

  // Returns how many of the named pages are read back, each with its own content.
  size_t read(DiskCache& cache, const std::vector<uint8_t>& names) {
    std::vector pages(names.size(), page_of(0));
    const auto request = std::make_shared<DiskCache::Read>();
    for (size_t i = 0; i < names.size(); ++i)
      request->pages.emplace_back(Digest{names[i]}, DeviceBytes(pages[i]));
    cache.read(request);
    while (!request->done) bell.wait();
    for (size_t i = 0; i < request->succeeded; ++i) EXPECT_EQ(pages[i], page_of(names[i]));
    return request->succeeded;
  }

  [[nodiscard]] fs::path file_of(uint8_t name) const {
    return folder.path() / "tandem-pages-v2-cpu-1" / (to_hex({name}) + ".page");
  }

  testing::TempDir folder;
  Wakeup bell;
};

TEST_F(Disk, GivesPagesBackAtOnceAndAfterARestart) {
  auto cache = open();
  keep(*cache, {1, 2, 3}, 100);
  EXPECT_EQ(read(*cache, {1, 2, 3}), 3);
  cache.reset();
  cache = open();
  EXPECT_EQ(read(*cache, {1, 2, 3, 4}), 3);
  EXPECT_EQ(cache->stats().bytes, 3 * kFileBytes);
  EXPECT_EQ(fs::status(file_of(1)).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(Disk, RefusesAndRemovesEveryKindOfDamagedFile) {
  keep(*open(), {1, 9}, 100);
  const std::string good = read_file(file_of(1), kFileBytes);
  std::vector<std::string> damaged{"", good.substr(0, 30), good.substr(0, good.size() - 1),
                                   read_file(file_of(9), kFileBytes)};
  for (const size_t offset : {0, 8, 16, 24, 56, 64, 4063}) damaged.emplace_back(good)[offset] ^= 1;
  for (const std::string& content : damaged) {
    folder.write(file_of(1), content);
    const auto cache = open();
    EXPECT_EQ(read(*cache, {1, 9}), 0);
    EXPECT_EQ(cache->stats().read_failures, 1);
    EXPECT_FALSE(cache->contains({1}) || fs::exists(file_of(1)));
  }
  ASSERT_EQ(::mkfifo(file_of(1).c_str(), 0600), 0);
  EXPECT_EQ(read(*open(), {1}), 0);
}

TEST_F(Disk, EvictsTheLowestStampsAndRemembersThemAcrossRestarts) {
  keep(*open(4), {1, 2, 3}, 100);
  keep(*open(4), {1}, 300);
  keep(*open(4), {4, 5}, 200);
  auto cache = open(4);
  EXPECT_EQ(read(*cache, {1, 2, 4, 5, 3}), 4);
  cache.reset();
  EXPECT_EQ(read(*open(1), {1, 4}), 1);
}

TEST_F(Disk, KeepsTheStartOfAPrefixThatIsLargerThanTheLimit) {
  keep(*open(3), {1, 2, 3, 4, 5}, 100);
  EXPECT_EQ(read(*open(3), {1, 2, 3, 4}), 3);
}

TEST_F(Disk, HoldsTwoUsersOfOneFolderToOneLimit) {
  auto first = open(4);
  auto second = open(4);
  keep(*first, {1, 2, 3, 4}, 100);
  first.reset();
  keep(*second, {5, 6, 7}, 200);
  second.reset();
  EXPECT_EQ(std::distance(fs::directory_iterator(file_of(1).parent_path()), {}), 4);
}

TEST_F(Disk, DiscardsOnlyThePagesOfOtherNumerics) {
  keep(*open(), {1}, 100);
  const fs::path notes = folder.write(file_of(1).parent_path() / "notes.page", "mine");
  EXPECT_FALSE(open(100, "cpu-2")->contains({1}));
  EXPECT_FALSE(fs::exists(file_of(1)));
  EXPECT_TRUE(fs::exists(notes));
}

TEST_F(Disk, GoesOnWhenItsFolderIsRemoved) {
  keep(*open(), {1}, 100);
  auto cache = open();
  fs::remove_all(file_of(1).parent_path());
  EXPECT_EQ(read(*cache, {1}), 0);
  keep(*cache, {1}, 100);
  cache.reset();
  EXPECT_EQ(read(*open(), {1}), 1);
}

TEST_F(Disk, ForgetsAPageWhoseFileIsGoneWhenItIsNextUsed) {
  keep(*open(), {1}, 100);
  auto cache = open();
  fs::remove(file_of(1));
  keep(*cache, {1}, 200);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(1);
  while (cache->contains({1}) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::yield();
  EXPECT_FALSE(cache->contains({1}));
  EXPECT_EQ(cache->stats().bytes, 0);
}

TEST_F(Disk, SaysWhyAFolderOrALimitWillNotDo) {
  EXPECT_THAT(testing::error_of([&] { open(0); }), HasSubstr("--cache-dir-size"));
  folder.write("tandem-pages-v2-cpu-1", "a file");
  EXPECT_THAT(testing::error_of([&] { open(); }), HasSubstr("Give --cache-dir a folder"));
}

}  // namespace
}  // namespace tandem
