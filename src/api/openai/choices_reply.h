#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "api/generation/call.h"
#include "api/generation/choice_assembler.h"
#include "api/openai/settings.h"
#include "json/writer.h"

namespace tandem::api::openai {

// Writes llama.cpp's member "prompt_progress", which must be an event's first.
void write_progress(const PromptProgress& progress, JsonWriter& json);

// The base of the replies to chats and to completions. It writes the envelope around their choices,
// the usage, and a stream's events. A stream has a chunk for each delta, and a whole reply has a
// choice for each answer, made from all its deltas.
class ChoicesReply : public Reply {
 public:
  std::string advance(Generation& generation) final;
  [[nodiscard]] bool done() const final { return choices_.done(); }
  [[nodiscard]] std::string heartbeat() const final;
  [[nodiscard]] std::string failure(const http::StatusError& error) const final;
  [[nodiscard]] Outcome outcome() const final { return choices_.outcome(); }

 protected:
  ChoicesReply(GenerationSpec spec, Delivery delivery, const Tokenizer& tokenizer, std::string id,
               std::string_view object);

  // Tells whether an opening delta gets a chunk of its own.
  [[nodiscard]] virtual bool streams_opening() const = 0;
  // These write the members of a choice, and those of the first chunk or the whole reply.
  virtual void write_content(int index, const ChoiceDelta& delta, JsonWriter& json) const = 0;
  virtual void write_preface(JsonWriter& /*json*/) const {}

  [[nodiscard]] const std::string& id() const { return id_; }
  [[nodiscard]] const ChoiceAssembler& choices() const { return choices_; }
  [[nodiscard]] const Delivery& delivery() const { return delivery_; }
  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }

 private:
  void send(int index, const ChoiceDelta& delta);
  void withhold(int index, ChoiceDelta delta);
  void end_stream();
  [[nodiscard]] std::string whole_body();
  [[nodiscard]] JsonWriter begin_choices();
  void write_choice(int index, const ChoiceDelta& delta, JsonWriter& json) const;
  void write_usage(bool is_final, JsonWriter& json) const;

  ChoiceAssembler choices_;
  Delivery delivery_;
  const Tokenizer* tokenizer_;
  std::string id_;
  std::string_view object_;
  int64_t created_;
  bool prefaced_ = false;
  std::string unsent_;
  std::vector<ChoiceDelta> withheld_;
  size_t withheld_entries_ = 0;
};

}  // namespace tandem::api::openai
