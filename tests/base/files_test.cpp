#include "base/files.h"

#include <gmock/gmock.h>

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

TEST(Printable, KeepsAMessageOnOneLineAndValid) {
  EXPECT_EQ(printable("a\nb\x1B[0m é\xFF"), "a\\nb\\x1b[0m é\\xff");
  EXPECT_EQ(printable("abcdef", 3), "abc...");
}

}  // namespace
}  // namespace tandem
