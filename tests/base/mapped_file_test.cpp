#include "base/mapped_file.h"

#include <gmock/gmock.h>

#include <optional>
#include <thread>

#include "support/errors.h"
#include "support/files.h"

namespace tandem {
namespace {

constexpr size_t kMappedBytes = size_t{1} << 20;

int last_byte_of(const MappedFile& file) {
  const volatile std::byte& last = file.bytes().back();
  return static_cast<int>(std::byte{last});
}

TEST(MappedFile, UnderAGuardATruncationIsReportedFromAnyThread) {
  testing::TempDir folder;
  const MappingGuard guard;
  const MappedFile other(folder.write("other", std::string(kMappedBytes, 'o')));
  const MappedFile file(folder.write("weights", std::string(kMappedBytes, 'w')));
  EXPECT_EQ(last_byte_of(file), 'w');
  EXPECT_FALSE(guard.failed());
  std::filesystem::resize_file(file.path(), 10);
  std::thread([&] { EXPECT_EQ(last_byte_of(file), 0); }).join();
  EXPECT_TRUE(guard.failed());
  EXPECT_EQ(last_byte_of(other), 'o');
}

TEST(MappedFileDeathTest, WithNoGuardLeftATruncationIsAnErrorThatNamesTheFile) {
  testing::TempDir folder;
  std::optional<MappedFile> file;
  {
    const MappingGuard guard;
    file.emplace(folder.write("weights", std::string(kMappedBytes, 'w')));
  }
  std::filesystem::resize_file(file->path(), 10);
  EXPECT_EXIT(last_byte_of(*file), ::testing::ExitedWithCode(1), "weights: it was truncated");
}

TEST(MappedFile, NoticesARewriteButNotAReplacementThatLeavesItsBytes) {
  testing::TempDir folder;
  const MappedFile replaced(folder.write("replaced", "old"));
  std::filesystem::rename(folder.write("new", "newer"), replaced.path());
  EXPECT_NO_THROW(replaced.check_unchanged());

  const std::filesystem::path path = folder.write("rewritten", "old");
  std::filesystem::last_write_time(path,
                                   std::filesystem::last_write_time(path) - std::chrono::hours(1));
  const MappedFile rewritten(path);
  folder.write("rewritten", "new");
  EXPECT_THAT(testing::error_of([&] { rewritten.check_unchanged(); }),
              ::testing::HasSubstr("changed while it was being read"));
}

}  // namespace
}  // namespace tandem
