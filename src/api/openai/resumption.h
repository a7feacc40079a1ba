#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "api/field.h"
#include "api/generation/generation_spec.h"

namespace tandem::api::openai {

// A stream that another worker can finish. docs/internals/worker-protocols.md has the protocol.
class Resumption {
 public:
  static constexpr std::string_view kField = "tandem_resume";
  static constexpr std::string_view kTicketPrefix = ": ticket ";

  // Returns nothing if the field is not set.
  static std::optional<Resumption> read(const Field& field);

  // Returns the spec's requests, which continue from what was sent. If they would not give the same
  // tokens as the ticket's, that is a ResumeConflict.
  [[nodiscard]] std::vector<GenerationRequest> requests(GenerationSpec& spec,
                                                        const ServedModel& model);

  [[nodiscard]] int64_t created() const { return created_; }
  [[nodiscard]] bool has_sent() const;

  // Returns the bytes that begin the stream.
  [[nodiscard]] std::string opening() const;
  // Returns the line that goes before an answer's next event, or nothing if that event was sent
  // before.
  [[nodiscard]] std::optional<std::string> mark(int index, const ChoiceDelta& delta);

 private:
  struct Sent {
    int64_t events = 0;
    std::vector<TokenId> tokens;
  };

  std::string ticket_;
  int64_t created_ = 0;
  uint32_t seed_ = 0;
  std::vector<Sent> sent_;
};

}  // namespace tandem::api::openai
