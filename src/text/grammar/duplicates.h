#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "text/grammar/grammar.h"

namespace tandem::grammar {

// Finds repeated items of an array and repeated keys of an object, which no grammar can. It reads
// the bytes that the grammar has accepted, from a bracket that the grammar marks to its partner.
//
// Values are compared as JSON Schema compares them: white space, escapes, the order of keys and a
// number's spelling do not count. A value is kept as the hashes of each prefix of its scalars, with
// their paths. A collision can only refuse a new value, and never admits a repeated one.
class DuplicateCheck {
 public:
  // False if the byte completes a duplicate. `opens` is what the grammar says of the byte.
  [[nodiscard]] bool read(char byte, Grammar::Unique opens);

  // The item or key that is being written could still become a duplicate. Only a comma starts that.
  [[nodiscard]] bool may_repeat() const;
  // The last byte was a comma, and nothing that came before it can become a duplicate. A number
  // ends only there, when may_repeat() already speaks of the next item.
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
    std::shared_ptr<const Entries> earlier;  // Each is sorted. Copies of the check share them.
    std::vector<const Hashes*> alike;        // Those that hold all of `current`.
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
