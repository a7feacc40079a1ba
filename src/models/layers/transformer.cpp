#include "models/layers/transformer.h"

#include <algorithm>

#include "base/error.h"

namespace tandem {
namespace {

int gguf_vocab_size(ModelBuilder& m) {
  const StoredTensor* table = m.tensors().find("token_embd.weight");
  if (table == nullptr || !bounds::kVocab.hold(static_cast<double>(table->shape.front()))) {
    fail(
        "{}: the tensor 'token_embd.weight' is missing, or its rows are not {}. Convert the model "
        "again.",
        m.config().file_name(), bounds::kVocab.text());
  }
  return static_cast<int>(table->shape.front());
}

// Finds the rows by which a language model scores a pair of texts: one of a classifier, or those of
// its answers.
Linear find_scorer(ModelBuilder& m, const TransformerConfig& c, const Module& embedding) {
  const std::optional<Answers>& answers = m.description().encoder->answers;
  if (m.is_gguf() || !answers) {
    const int64_t rows = answers ? 2 : 1;
    return m.load(m.module({"score", "cls.output"}, {rows, c.hidden_size}), Role::precise);
  }
  std::vector<int64_t> rows{answers->yes};
  if (answers->no) rows.push_back(*answers->no);
  if (std::ranges::max(rows) >= c.vocab_size) {
    fail("{}: the model's answers are not among its {} tokens. Correct their ids.",
         m.config().file_name(), c.vocab_size);
  }
  const bool is_own = c.tied == false || m.has(kOutput);
  const Module all = is_own ? m.module(kOutput, {c.vocab_size, c.hidden_size}) : embedding;
  return m.load(m.picked(all, "cls.output", rows), Role::precise);
}

}  // namespace

TransformerConfig read_transformer_config(ModelBuilder& m, const TransformerDefaults& defaults) {
  TransformerConfig c = read_transformer_config(m.config(), defaults);
  if (const HeadTarget* target = m.head_target()) {
    c.vocab_size = target->info.vocab_size;
  } else if (m.is_gguf()) {
    c.vocab_size = gguf_vocab_size(m);
  }
  for (int i = 0; i < c.prediction_layers; ++i)
    m.tensors().skip_prefix(m.layer(c.layers + i).gguf_name(""));
  m.info() = {m.info().architecture, c.vocab_size, c.hidden_size, c.layers, c.context_length};
  m.description().default_end_token = defaults.end_token;
  return c;
}

Embedded embed(ModelBuilder& m, const TransformerConfig& c, Name name) {
  const std::vector<int64_t> shape{c.vocab_size, c.hidden_size};
  const bool said_to_be_tied = c.tied == true && !m.is_encoder();
  // Some writers store a tied matrix only under the name of the output.
  if (said_to_be_tied && !m.has(name))
    m.tensors().rename(m.stored_name(kOutput) + ".weight", m.stored_name(name) + ".weight");
  const Module table = m.module(name, shape);

  // The output matrix is among the largest, so it is loaded while there is most room for its file's
  // pages.
  Linear output{};
  if (m.is_encoder()) {
    m.skip(kOutput);
    const EncoderConfig& encoder = *m.description().encoder;
    if (encoder.ranks && encoder.is_language_model) output = find_scorer(m, c, table);
  } else if (c.tied == false || m.has(kOutput)) {
    const Module stored = m.module(kOutput, shape);
    // As in transformers, a stored output that differs from the embedding unties them.
    if (!said_to_be_tied || m.differ(stored.weight, table.weight)) {
      output = m.load(stored, Role::sensitive);
    } else {
      m.description().tied_output = {stored.name + ".weight", stored.weight, Role::sensitive};
    }
  }
  const bool stands_alone = output.weight != nullptr && !said_to_be_tied && !m.is_encoder();
  const Linear input = m.load(table, stands_alone ? Role::matrix : Role::sensitive);
  return {m.graph().embed_tokens(*input.weight), output.weight != nullptr ? output : input};
}

Value with_images(ModelBuilder& m, Value embedded, const ImageInput& input) {
  m.description().image_input = input;
  return m.takes_images() ? m.graph().insert_given(embedded) : embedded;
}

Value final_norm(ModelBuilder& m, const TransformerConfig& c, Value x) {
  m.end_layers(x);
  return rms_norm(m, x, kFinalNorm, c.norm);
}

void lm_head(ModelBuilder& m, Value hidden, const Linear& output, const LogitConfig& logits) {
  Recorder& g = m.graph();
  if (m.taps_final_state()) {
    g.tap(hidden);
    hidden = g.output_rows(hidden);
  }
  m.description().logit_cap = logits.cap;
  g.offer(Capability::hidden_states, hidden);
  if (m.is_encoder() && !m.description().encoder->ranks) return;
  Value x = g.linear(hidden, output);
  if (m.is_encoder()) {
    const bool has_two_answers = x.width() == 2;
    g.offer(Capability::logits, has_two_answers ? g.slice(x, 0, 1) + -1 * g.slice(x, 1, 1) : x);
    return;
  }
  if (logits.scale != 1) x = logits.scale * x;
  g.offer(Capability::logits, logits.cap > 0 ? g.cap(x, logits.cap) : x);
}

}  // namespace tandem
