#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"

namespace tandem::grammar {

// Finds repeated items of an array and repeated keys of an object, which no grammar can do. It
// reads the bytes that the grammar has accepted, from a bracket that the grammar marks to the
// matching closing bracket.
//
// Values are compared as JSON Schema compares them: white space, escapes, the order of keys and a
// number's spelling do not count. A value is stored as the hashes of each prefix of its scalars,
// with their paths. A hash collision can only refuse a new value, and never admits a repeated one.
class DuplicateCheck {
 public:
  // Returns false if the byte completes a duplicate. `opens` says whether the grammar marks this
  // byte as opening an array or object that must have none.
  [[nodiscard]] bool read(char byte, Grammar::Unique opens);

  // Whether the item or key that is being written could still become a duplicate. That can turn
  // true only at a comma.
  [[nodiscard]] bool may_repeat() const;
  // Whether the last byte was a comma that ended an entry which is known to be new. A number ends
  // only at that comma, by which time may_repeat() already describes the next item.
  [[nodiscard]] bool follows_new_entry() const { return follows_new_entry_; }
  [[nodiscard]] bool in_string() const { return in_string_; }

 private:
  using Hashes = std::vector<uint64_t>;
  using Entries = std::vector<std::shared_ptr<const Hashes>>;

  // An open array or object. Its entries are its items, or its keys.
  struct Level {
    bool is_object = false;
    bool is_unique = false;
    bool in_key = false;
    uint64_t key = 0;
    uint64_t count = 0;
    Hashes current;
    // Each entry is sorted. Copies of the check share them.
    std::shared_ptr<const Entries> earlier;
    std::vector<const Hashes*> alike;  // The earlier entries that contain all of `current`.
  };

  bool read_in_string(char byte);
  bool read_punctuation(char byte, bool opens_unique);
  void open(char bracket, bool is_unique);
  void add_to_scalar(char byte);
  void record(uint64_t hash);
  bool end_scalar();
  bool end_entry(uint64_t hash);

  std::vector<Level> levels_;
  bool is_gemma_ = false;
  bool in_string_ = false;
  bool follows_new_entry_ = false;
  uint64_t scalar_ = 0;  // The hash of the string or word so far, or 0 outside of one.
  std::string pending_;  // An unfinished number, escape or quote.
};

}  // namespace tandem::grammar
