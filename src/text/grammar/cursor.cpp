#include "text/grammar/cursor.h"

#include <deque>
#include <utility>

namespace tandem::grammar {
namespace {

// The search gives up after this many positions. That never leaves an answer stuck: once a path has
// been found, the search from its next byte visits fewer positions.
constexpr int kMostSearchedCursors = 16'384;

bool read_byte(Cursor& cursor, Recognizer& recognizer, uint8_t byte) {
  cursor.state = recognizer.after(cursor.state, byte);
  return !cursor.is_dead() &&
         cursor.duplicates.read(static_cast<char>(byte), recognizer.traits(cursor.state).opens);
}

// Searches breadth first for bytes that set the current item or key apart from the earlier ones.
bool can_avoid_duplicate(const Cursor& start, Recognizer& recognizer) {
  std::deque<Cursor> open{start};
  for (int count = 0; count < kMostSearchedCursors && !open.empty(); ++count, open.pop_front()) {
    const Cursor& cursor = open.front();
    const bool skips_blanks =
        !cursor.duplicates.in_string() && recognizer.traits(cursor.state).ways > 1;
    for (int byte = skips_blanks ? '!' : 0; byte <= UINT8_MAX; ++byte) {
      if (recognizer.after(cursor.state, static_cast<uint8_t>(byte)) == Recognizer::kDead) continue;
      Cursor next = cursor;
      if (!read_byte(next, recognizer, byte)) continue;
      if (next.duplicates.follows_new_entry() || !next.duplicates.may_repeat()) return true;
      if (count + std::ssize(open) < kMostSearchedCursors) open.push_back(std::move(next));
    }
  }
  return false;
}

}  // namespace

void Cursor::advance(Recognizer& recognizer, std::string_view bytes) {
  for (const char byte : bytes) {
    if (read_byte(*this, recognizer, byte)) continue;
    state = Recognizer::kDead;
    return;
  }
  if (duplicates.may_repeat() && !can_avoid_duplicate(*this, recognizer)) state = Recognizer::kDead;
}

}  // namespace tandem::grammar
