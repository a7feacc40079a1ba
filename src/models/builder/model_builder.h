#pragma once

#include <map>
#include <optional>

#include "formats/tensor_map.h"
#include "models/builder/config.h"
#include "models/builder/weight_source.h"
#include "models/encoder/encoder_config.h"
#include "models/layers/transformer_config.h"
#include "models/speech/speech_config.h"
#include "runtime/exec/model.h"
#include "runtime/graph/layer_state.h"

namespace tandem {

class ModelBuilder;

// A module's weight and bias as the file has them, before any is read.
struct Module {
  std::string name;  // GGUF's, with its layer and without ".weight".
  Placement weight;
  std::optional<Placement> bias;

  // Undoes the interleaving of each head's rotary halves.
  [[nodiscard]] Module interleaved(int head_dim) const;
};

// The model, or one of its layers, within which weights are asked for by name and shape. A tensor
// that the file lacks, or has in another shape, is an Error. Asking twice gives the same weight.
class Scope {
 public:
  [[nodiscard]] ModelBuilder& model() const { return *model_; }
  // Tells whether only the output rows need to go on after this layer's attention.
  [[nodiscard]] bool is_last_layer() const;
  // The name that the file has for `name` in this scope.
  [[nodiscard]] std::string stored_name(Name name) const;

  // Multiplies `x` by the module `name`.
  [[nodiscard]] Value linear(Value x, Name name, int64_t outputs, Bias bias = Bias::no,
                             Role role = Role::matrix) const;
  [[nodiscard]] Value linear(Value x, const Module& module, Role role = Role::matrix) const;

  // A module's name leaves out ".weight" and ".bias".
  [[nodiscard]] bool has(Name module) const;
  void skip(Name module) const;
  [[nodiscard]] Module module(Name name, const std::vector<int64_t>& shape,
                              Bias bias = Bias::no) const;
  // Finds a module that transformers stores as [inputs, outputs]. GGUF has it the usual way.
  [[nodiscard]] Module transposed_module(Name name, int64_t outputs, int64_t inputs,
                                         Bias bias) const;
  // Makes a module of some of `whole`'s outputs. See Placement::part().
  [[nodiscard]] Module part(const Module& whole, std::string_view gguf_name, int64_t first,
                            int64_t count, int64_t in_runs_of = 0) const;
  // Makes a module of these outputs of `whole`, in this order.
  [[nodiscard]] Module picked(const Module& whole, std::string_view gguf_name,
                              const std::vector<int64_t>& outputs) const;
  [[nodiscard]] Linear load(const Module& module, Role role) const;

  // Finds a tensor by its whole name, for ModelBuilder::vector() or values().
  [[nodiscard]] WeightSpec tensor(Name name, const std::vector<int64_t>& shape) const;
  // GGUF's name for `name` in this scope.
  [[nodiscard]] std::string gguf_name(std::string_view name) const;

 protected:
  friend class ModelBuilder;

  Scope(ModelBuilder& model, int layer) : model_(&model), layer_(layer) {}

 private:
  [[nodiscard]] std::optional<Placement> claim_bias(Name name, int64_t outputs, Bias bias) const;

  ModelBuilder* model_;
  int layer_;  // -1 for the model as a whole.
};

// As a tap, this is the normalised state that gives the logits, for every row.
inline constexpr int kFinalState = -1;

// The kind of head that a model's makers may have trained to draft for it.
enum class HeadKind : uint8_t { none, layer, assistant };

// What such a head borrows from its model.
struct HeadTarget {
  const Weight* embedding;
  const Weight* output;
  const Graph* graph;
  ModelInfo info;
};

struct RecordOptions {
  tandem_type kv = TANDEM_F16;
  std::vector<int> taps{};                    // See ModelOptions.
  const StateLayout* target_state = nullptr;  // Set for a draft, whose state follows its target's.
  int context = 0;            // The longest sequence that the operator asked for, or 0.
  int ranks = 1;              // How many share its KV heads.
  bool takes_images = false;  // The graph reads the rows that a vision tower gives.
  const HeadTarget* head_target = nullptr;  // If set, the head is recorded in place of the model.
};

// Says how a language model reads the tokens of an image.
struct ImageInput {
  int added_layers = 0;     // A token has more values for this many first layers (DeepStack).
  bool on_grid = false;     // Its rotary positions are its row and its column (M-RoPE).
  bool sees_ahead = false;  // It sees all of its image, so no step may end inside one.
};

// All that a recording says of a model, apart from its graph.
struct ModelDescription {
  ModelInfo info;
  StateLayout state;
  std::vector<WeightSpec> weights;
  // An output matrix that the settings call tied. It is used only if it differs from the embedding.
  std::optional<WeightSpec> tied_output;
  std::optional<TokenId> default_end_token;  // It counts if config.json names none.
  std::optional<EncoderConfig> encoder;      // Without it, the model generates text.
  std::optional<SpeechConfig> speech;        // With it, that text is a transcript.
  std::optional<ImageInput> image_input;     // Without it, no vision tower fits the model.
  // The context unless the operator asks for more, if that is not all that the model was trained
  // on.
  std::optional<int> usual_context;
  // The layers whose sizes a trained draft copies. A model sets it if its logits are a plain
  // product of its last RMS norm, apart from a cap.
  std::optional<TransformerConfig> draft_base;
  float logit_cap = 0;
  HeadKind head_kind = HeadKind::none;
};

// What a model's file records with: its settings, its weights by name, and the state of its layers.
// The same function is recorded twice, over placeholders to check and size the model, and then over
// its real weights.
class ModelBuilder : public Scope {
 public:
  // `source` outlives this.
  ModelBuilder(Config config, TensorMap tensors, WeightSource& source, RecordOptions options = {});
  ModelBuilder(const ModelBuilder&) = delete;
  ModelBuilder& operator=(const ModelBuilder&) = delete;

  Config& config() { return config_; }
  TensorMap& tensors() { return tensors_; }
  Recorder& graph() { return recorder_; }
  ModelDescription& description() { return description_; }
  ModelInfo& info() { return description_.info; }
  [[nodiscard]] bool is_gguf() const { return config_.is_gguf(); }
  [[nodiscard]] bool is_encoder() const { return description_.encoder.has_value(); }

  [[nodiscard]] int asked_context() const { return options_.context; }

  [[nodiscard]] bool takes_images() const { return options_.takes_images; }

  [[nodiscard]] const HeadTarget* head_target() const { return options_.head_target; }
  [[nodiscard]] bool taps_final_state() const { return options_.taps == std::vector{kFinalState}; }

  // Sets what stands before a layer's number in transformers' names, and in GGUF's.
  void name_layers(std::string_view prefix, std::string_view in_gguf = "blk.") {
    layers_prefix_ = prefix;
    gguf_layers_prefix_ = in_gguf;
  }
  Scope layer(int index) { return {*this, index}; }
  // These two also mark the residual stream, before a layer and after the last, for drafts to read.
  Scope begin_layer(int index, Value residual);
  void end_layers(Value residual);

  Linear matrix(const WeightSpec& spec);
  const Vector& vector(const WeightSpec& spec);
  const Vector& constant(std::span<const float> values) { return source_.constant(values); }
  // Gives a short vector's values, from which to make a constant. No shape may depend on them,
  // since they are ones until the weights are loaded.
  std::vector<float> values(const WeightSpec& spec);
  [[nodiscard]] bool differ(const Placement& a, const Placement& b) { return source_.differ(a, b); }

  // Adds a layer's KV cache. One with a `window` lets go of older positions, unless this is a
  // draft.
  const tandem_kv_layer& add_kv_cache(int heads, int head_dim, int window = 0);

  // These two add the caches of latent and sparse attention.
  const tandem_entry_layer& add_entry_cache(int heads, int key_dim, int value_dim);
  const tandem_index_layer& add_index_cache(const IndexShape& shape);

  // Counts a tensor among the weights, and returns the files to read it from once they are there.
  std::optional<WeightFiles> leave_in_file(WeightSpec spec);

  // An encoder may set this to record, as a second graph, what follows pooling.
  std::function<Value(Value pooled)> after_pooling;

  std::vector<Graph> stages;  // See Model::stages().

  // Takes what has been recorded. Another graph over the same weights and state may follow.
  Graph finish_graph() { return std::exchange(recorder_, {}).finish(); }

 private:
  friend class Scope;

  [[nodiscard]] tandem_type entry_type() const {
    return options_.kv == TANDEM_Q8 ? TANDEM_F16 : options_.kv;
  }

  Config config_;
  TensorMap tensors_;
  WeightSource& source_;
  RecordOptions options_;
  std::string layers_prefix_ = "layers.";
  std::string gguf_layers_prefix_ = "blk.";
  Recorder recorder_;
  ModelDescription description_;
  std::vector<Value> residuals_;
  std::map<std::string, Linear> matrices_;
  std::map<std::string, const Vector*> vectors_;  // Null for one of which only values were asked.
};

}  // namespace tandem
