#include "base/files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <thread>

#include "support/errors.h"
#include "support/files.h"

namespace tandem {
namespace {

using ::testing::HasSubstr;

TEST(Files, TextSavedOnWindowsReadsTheSame) {
  testing::TempDir folder;
  EXPECT_EQ(read_text_file(folder.write("a", "\xEF\xBB\xBFone\r\n\r\ntwo\r"), 100), "one\n\ntwo\r");
}

TEST(Files, WhatCannotBeReadIsRefusedWithItsCause) {
  testing::TempDir folder;
  const auto error = [](const std::filesystem::path& path) {
    return testing::error_of([&] { return read_text_file(path, 4); });
  };
  EXPECT_THAT(error(folder.write("long", "12345")),
              HasSubstr("long: larger than the limit of 4 B"));
  EXPECT_THAT(error("/dev/zero"), HasSubstr("larger than the limit"));
  EXPECT_THAT(error(folder.write("wide", "\xFF\xFEx")), HasSubstr("UTF-16"));
  EXPECT_THAT(error(folder.path() / "absent"), HasSubstr("No such file"));
  EXPECT_THAT(error(folder.path()), HasSubstr("Is a directory"));
}

TEST(Files, WritingFollowsALinkAndKeepsTheFilesMode) {
  namespace fs = std::filesystem;
  testing::TempDir folder;
  const fs::path photo = folder.write("photo", "the old content");
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_read;
  fs::permissions(photo, mode);
  fs::create_symlink("photo", folder.path() / "link");
  write_file(folder.path() / "link", "new");
  EXPECT_EQ(read_file(photo, 100), "new");
  EXPECT_EQ(fs::status(photo).permissions(), mode);
  EXPECT_TRUE(fs::is_symlink(folder.path() / "link"));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 2);
}

TEST(Files, APipeIsWrittenToAndNotReplaced) {
  testing::TempDir folder;
  const std::filesystem::path pipe = folder.path() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  const std::jthread writer([&] { write_file(pipe, "through"); });
  EXPECT_EQ(read_file(pipe, 100), "through");
  EXPECT_TRUE(std::filesystem::is_fifo(pipe));
}

TEST(Printable, KeepsAMessageOnOneLineAndValid) {
  EXPECT_EQ(printable("a\nb\x1B[0m é\xFF"), "a\\nb\\x1b[0m é\\xff");
  EXPECT_EQ(printable("abcdef", 3), "abc...");
}

}  // namespace
}  // namespace tandem
