#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "http/event_splitter.h"

namespace tandem::http {
namespace {

using ::testing::ElementsAre;

TEST(EventSplitter, YieldsTheSameEventsHoweverTheBytesAreCut) {
  const std::string_view stream = "data: a\n\n: note\r\ndata:b\r\n\r\ndata: cut\n";
  for (size_t size = 1; size <= stream.size(); ++size) {
    EventSplitter splitter;
    std::vector<std::string> events;
    for (size_t at = 0; at < stream.size(); at += size) {
      splitter.feed(stream.substr(at, size),
                    [&](std::string_view event) { events.emplace_back(event); });
    }
    EXPECT_THAT(events, ElementsAre("data: a\n\n", ": note\r\ndata:b\r\n\r\n")) << size;
    EXPECT_EQ(splitter.pending_bytes(), 10);
  }
}

TEST(EventSplitter, DataLinesLoseTheirNameAndOneSpace) {
  EXPECT_THAT(data_lines("id: 1\ndata:a\r\n: data: no\ndata:  b\n\n"), ElementsAre("a", " b"));
}

}  // namespace
}  // namespace tandem::http
