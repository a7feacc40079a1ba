// Whisper: an encoder hears 30 seconds at a time, and a decoder attends to that as it writes.

#include <algorithm>

#include "base/error.h"
#include "models/architectures.h"
#include "models/layers/norm.h"

namespace tandem {
namespace {

constexpr NormConfig kWhisperNorm{1e-5F};
constexpr Mask kWholeWindow{TANDEM_MASK_PREFIX, SpeechConfig::kWindowPositions};

class Whisper {
 public:
  explicit Whisper(ModelBuilder& m)
      : m_(m),
        speech_(*m.description().speech),
        width_(m.config().size({"d_model", ""}, bounds::kHidden, 384)) {
    Config& config = m.config();
    config.allow_only({{"activation_function", R"("gelu")"},
                       {"scale_embedding", "false"},
                       {"max_source_positions", "1500"},
                       {"tie_word_embeddings", "true"}});
    if (width_ % speech_.heads != 0 || width_ > bounds::kHeadDim.most * speech_.heads)
      config.json("decoder_attention_heads").expect("a divisor of d_model");
    if (config.size({"encoder_attention_heads", ""}, bounds::kHeads, 6) != speech_.heads)
      config.json("encoder_attention_heads").expect("equal to decoder_attention_heads");
    ModelInfo& info = m.info();
    info.vocab_size = config.size({"vocab_size", ""}, bounds::kVocab, 51865);
    info.hidden_size = width_;
    info.layers = speech_.layers;
    info.context_length =
        config.size({"max_target_positions", ""}, {16, SpeechConfig::kWindowPositions}, 448);
    m.skip("proj_out");
    for (int i = 0; i < speech_.layers; ++i) {
      text_caches_.push_back(&m.add_kv_cache(speech_.heads, width_ / speech_.heads));
      sound_caches_.push_back(&m.add_kv_cache(speech_.heads, width_ / speech_.heads));
    }
  }

  void record_stem() {
    graph().offer(Capability::hidden_states,
                  convolve_input("encoder.conv1", speech_.mel_bins, Role::precise));
  }

  void record_encoder() {
    Value x = convolve_input("encoder.conv2", width_, Role::sensitive) +
              positions("encoder", SpeechConfig::kWindowPositions);
    const int layers = m_.config().size({"encoder_layers", ""}, bounds::kLayers, 4);
    for (int i = 0; i < layers; ++i) {
      const std::string at = fmt::format("encoder.layers.{}.", i);
      // No text is cached yet, so every layer can keep its keys there.
      x = x + attend_to_self(at, x, *text_caches_.front(), kWholeWindow);
      x = x + mlp(at, x, "encoder_ffn_dim");
    }
    x = layer_norm(m_, x, "encoder.layer_norm", kWhisperNorm);
    for (int i = 0; i < speech_.layers; ++i) {
      const Value keys =
          cache(fmt::format("decoder.layers.{}.encoder_attn.", i), x, *sound_caches_[i]);
      if (is_tapped(i)) graph().tap(keys);
    }
    graph().offer(Capability::hidden_states, x);
  }

  void record_decoder() {
    Recorder& g = graph();
    const Linear table =
        m_.load(m_.module("decoder.embed_tokens", {m_.info().vocab_size, width_}), Role::sensitive);
    Value x = g.embed_tokens(*table.weight);
    x = x + positions("decoder", m_.info().context_length);
    for (int i = 0; i < speech_.layers; ++i) {
      const std::string at = fmt::format("decoder.layers.{}.", i);
      x = x + attend_to_self(at, x, *text_caches_[i], Mask::causal());
      const Value queries = project(layer_norm(m_, x, at + "encoder_attn_layer_norm", kWhisperNorm),
                                    at + "encoder_attn.q_proj");
      if (is_tapped(i)) g.tap(queries);
      x = x + attend(at + "encoder_attn.", queries, *sound_caches_[i], kWholeWindow);
      x = x + mlp(at, x, "decoder_ffn_dim");
    }
    g.offer(Capability::logits,
            g.linear(layer_norm(m_, g.output_rows(x), "decoder.layer_norm", kWhisperNorm), table));
  }

 private:
  Recorder& graph() { return m_.graph(); }
  [[nodiscard]] bool is_tapped(int layer) const {
    return std::ranges::count(speech_.tapped_layers, layer) > 0;
  }

  Value project(Value x, const std::string& name, Bias bias = Bias::yes) {
    return m_.linear(x, name, width_, bias, Role::sensitive);
  }

  Value convolve_input(const char* name, int channels, Role role) {
    const Value windows = graph().input(int64_t{3} * channels);
    return graph().activate(
        m_.linear(windows, m_.module(name, {width_, channels, 3}, Bias::yes), role),
        TANDEM_GELU_ERF);
  }

  Value positions(const std::string& part, int count) {
    return graph().embed_positions(
        *m_.load(m_.module(part + ".embed_positions", {count, width_}), Role::precise).weight);
  }

  // Returns the keys.
  Value cache(const std::string& at, Value h, const tandem_kv_layer& layer) {
    const Value keys = project(h, at + "k_proj", Bias::no);
    graph().cache(keys, project(h, at + "v_proj"), layer);
    return keys;
  }

  Value attend(const std::string& at, Value queries, const tandem_kv_layer& layer, Mask mask) {
    return project(graph().attention(queries, {TANDEM_KEYS_FROM_PAGES, &layer}, mask,
                                     usual_attention_scale(layer.head_dim)),
                   at + "out_proj");
  }

  Value attend_to_self(const std::string& at, Value x, const tandem_kv_layer& layer, Mask mask) {
    const Value h = layer_norm(m_, x, at + "self_attn_layer_norm", kWhisperNorm);
    const Value queries = project(h, at + "self_attn.q_proj");
    cache(at + "self_attn.", h, layer);
    return attend(at + "self_attn.", queries, layer, mask);
  }

  Value mlp(const std::string& at, Value x, std::string_view size_key) {
    const Value h = m_.linear(layer_norm(m_, x, at + "final_layer_norm", kWhisperNorm), at + "fc1",
                              m_.config().size({size_key, ""}, bounds::kFfn, 1536), Bias::yes);
    return m_.linear(graph().activate(h, TANDEM_GELU_ERF), at + "fc2", width_, Bias::yes,
                     Role::mlp_values);
  }

  ModelBuilder& m_;
  const SpeechConfig& speech_;
  int width_;
  std::vector<const tandem_kv_layer*> text_caches_;
  std::vector<const tandem_kv_layer*> sound_caches_;
};

}  // namespace

void record_whisper(ModelBuilder& m) {
  Whisper model(m);
  model.record_stem();
  m.stages.push_back(m.finish_graph());
  model.record_encoder();
  m.stages.push_back(m.finish_graph());
  model.record_decoder();
}

}  // namespace tandem
