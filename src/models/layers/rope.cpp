#include "models/layers/rope.h"

#include "base/error.h"

namespace tandem {
namespace {

double required_number(const JsonValue& value, Bounds bounds) {
  if (!value.is_set()) value.expect(bounds.text());
  return *number_in(value, bounds);
}

// To transformers, 0 in these settings is the same as leaving them out.
std::optional<double> unless_zero(const JsonValue& value) {
  return value.is_unset_or("0") ? std::nullopt : number_in(value, bounds::kPositive);
}

void read_yarn(const JsonValue& rope, int context_length, RopeScaling& scaling) {
  scaling.factor = number_in(rope["factor"], bounds::kRopeFactor)
                       .value_or(context_length / static_cast<double>(scaling.original_context));
  if (!bounds::kRopeFactor.hold(scaling.factor)) rope["factor"].expect(bounds::kRopeFactor.text());
  scaling.beta_fast = unless_zero(rope["beta_fast"]).value_or(scaling.beta_fast);
  scaling.beta_slow = unless_zero(rope["beta_slow"]).value_or(scaling.beta_slow);
  scaling.truncate = rope["truncate"].boolean().value_or(true);
  scaling.attention_factor = number_in(rope["attention_factor"], bounds::kPositive);
  scaling.score_slope = static_cast<float>(0.1 * unless_zero(rope["mscale_all_dim"]).value_or(0));
  if (!scaling.attention_factor && unless_zero(rope["mscale"]) &&
      unless_zero(rope["mscale_all_dim"])) {
    // Their ratio needs a logarithm, and libm's would let the bits depend on the machine.
    if (rope["mscale"].number() != rope["mscale_all_dim"].number()) {
      rope["mscale"].refuse("State the attention_factor that it stands for.");
    }
    scaling.attention_factor = 1;
  }
}

RopeScaling read_gguf_scaling(GgufKeys& keys, int context_length, bool scales_scores) {
  // Files of all ages write a factor of 0 for no scaling, and the oldest name no type.
  const Bounds factors{0, bounds::kRopeFactor.most};
  const double old_factor = keys.number("rope.scale_linear", factors).value_or(0);
  const double factor = keys.number("rope.scaling.factor", factors).value_or(old_factor);
  const std::string kind = keys.string("rope.scaling.type").value_or("linear");
  if (kind != "none" && kind != "linear" && kind != "yarn") keys.refuse("rope.scaling.type");
  const std::optional<int> original =
      keys.integer("rope.scaling.original_context_length", bounds::kPositions);
  keys.ignore("rope.scaling.finetuned");
  keys.allow_only("rope.scaling.attn_factor", 1);
  if (kind == "none" || factor == 0 || (kind == "linear" && factor == 1)) return {};

  RopeScaling scaling;
  scaling.kind = kind == "linear" ? RopeScaling::Kind::linear : RopeScaling::Kind::yarn;
  scaling.factor = keys.number("rope.scaling.factor", bounds::kRopeFactor).value_or(old_factor);
  if (scaling.factor < bounds::kRopeFactor.least) keys.refuse("rope.scale_linear");
  if (kind == "linear") return scaling;
  const auto yarn = [&](std::string_view key) {
    return keys.number("rope.scaling.yarn_" + std::string(key), bounds::kPositive);
  };
  scaling.original_context = original.value_or(context_length);
  scaling.beta_fast = yarn("beta_fast").value_or(scaling.beta_fast);
  scaling.beta_slow = yarn("beta_slow").value_or(scaling.beta_slow);
  scaling.attention_factor = yarn("attn_factor");
  scaling.truncate = keys.boolean("rope.scaling.yarn_truncate").value_or(true);
  // This is config.json's mscale_all_dim, which at 1 cancels YaRN's usual factor. For a model that
  // scales its scores, the file has a tenth of it.
  constexpr std::string_view kLogMultiplier = "rope.scaling.yarn_log_multiplier";
  if (const double multiplier = keys.number(kLogMultiplier, {0, 1}).value_or(0); multiplier > 0) {
    if (!scales_scores) keys.allow_only(kLogMultiplier, 1);
    scaling.score_slope = static_cast<float>(scales_scores ? multiplier : 0.1);
    scaling.attention_factor = scaling.attention_factor.value_or(1);
  }
  keys.allow_only("rope.scaling.yarn_ext_factor", 1);
  return scaling;
}

Rope read_gguf_rope(GgufKeys& keys, const TransformerConfig& c, const RopeDefaults& defaults) {
  Rope rope;
  rope.dimensions = c.attention.head_dim;
  if (defaults.share > 0) {
    rope.dimensions = keys.size("rope.dimension_count", bounds::kHeadDim);
    keys.ignore("rope.dimension_sections");
  }
  if (defaults.scales_scores || defaults.has_axes) keys.ignore("rope.dimension_sections");
  keys.allow_only("rope.dimension_count", rope.dimensions);
  rope.base = keys.number("rope.freq_base", bounds::kRopeBase).value_or(10000);
  if (!defaults.has_own_scaling)
    rope.scaling = read_gguf_scaling(keys, c.context_length, defaults.scales_scores);
  return rope;
}

// Makes a RoPE from one object of config.json, and its base.
Rope json_rope(Config& config, const TransformerConfig& c, const JsonValue& settings,
               const JsonValue& base, const RopeDefaults& defaults) {
  refuse_rope_variants(settings, defaults);
  Rope rope{c.attention.head_dim, number_in(base, bounds::kRopeBase).value_or(defaults.base), {}};
  // Older files call plain positions in several dimensions a type of scaling.
  if (!defaults.has_own_scaling && !(defaults.has_axes && rope_type(settings).string() == "mrope"))
    rope.scaling = read_rope_scaling(config, settings, c.context_length);
  if (defaults.share > 0) {
    const JsonValue share =
        first_set(settings["partial_rotary_factor"], config.json("partial_rotary_factor"));
    rope.dimensions =
        static_cast<int>(rope.dimensions * number_in(share, kRotaryShare).value_or(defaults.share));
    if (rope.dimensions == 0) share.expect("large enough for part of a head to turn");
  }
  return rope;
}

Rope read_json_rope(Config& config, const TransformerConfig& c, const RopeDefaults& defaults) {
  const JsonValue settings = rope_settings(config);
  const JsonValue base = first_set(settings["rope_theta"], config.json("rope_theta"));
  if (!base.is_set()) {
    refuse_rope_variants(settings, defaults);
    refuse_null(settings["rope_theta"]);
    refuse_null(config.json("rope_theta"));
    if (config.json("rope_parameters")["rope_theta"].is_set()) {
      config.json("rope_scaling")
          .refuse("Move its settings into rope_parameters, which has the base.");
    }
  }
  return json_rope(config, c, settings, base, defaults);
}

TwoRopes read_two_json_ropes(Config& config, const TransformerConfig& c,
                             const TwoRopesDefaults& defaults) {
  const JsonValue both = config.json("rope_parameters");
  // One object for both kinds is like the older keys: its scaling is for the full layers alone.
  const bool is_flat = !both["full_attention"].is_set() && !both["sliding_attention"].is_set();
  const JsonValue full = is_flat ? both : both["full_attention"];
  const JsonValue sliding = both["sliding_attention"];
  const JsonValue older = config.json("rope_scaling");
  const bool shares_base = is_flat && defaults.sliding_base_key == defaults.full_base_key;
  const JsonValue full_base = first_set(first_set(older["rope_theta"], full["rope_theta"]),
                                        config.json(defaults.full_base_key));
  const JsonValue sliding_base =
      shares_base ? full_base
                  : first_set(sliding["rope_theta"], config.json(defaults.sliding_base_key));
  return {json_rope(config, c, older.is_unset_or("null") ? full : older, full_base, defaults.full),
          json_rope(config, c, sliding, sliding_base, defaults.sliding)};
}

void check_even(const Config& config, const Rope& rope) {
  if (rope.dimensions % 2 == 0) return;
  fail("{}: {} values of a head (head_dim) would turn, but rotary positions need an even number.",
       config.file_name(), rope.dimensions);
}

void check_fits_head(const Config& config, const TransformerConfig& c, const Rope& rope) {
  if (rope.dimensions > c.attention.head_dim) {
    fail("{}: head_dim is {}, so {} of it cannot turn. Correct the counts.", config.file_name(),
         c.attention.head_dim, rope.dimensions);
  }
  check_even(config, rope);
}

void read_sections(Config& config, std::array<int, 3>& sections) {
  const std::vector<int64_t>* listed = config.gguf().integers("rope.dimension_sections");
  const std::vector<JsonValue> items = rope_settings(config)["mrope_section"].items();
  for (size_t axis = 0; axis < sections.size(); ++axis) {
    const Bounds counts{0, bounds::kHeadDim.most};
    if (axis < items.size()) sections[axis] = integer_in(items[axis], counts).value_or(0);
    if (listed == nullptr || axis >= listed->size()) continue;
    if (!counts.hold(static_cast<double>((*listed)[axis])))
      config.gguf().refuse("rope.dimension_sections");
    sections[axis] = static_cast<int>((*listed)[axis]);
  }
}

const Vector& frequencies_of(ModelBuilder& m, const Rope& rope, bool scalable) {
  check_even(m.config(), rope);
  m.tensors().skip_suffix("rotary_emb.inv_freq");  // transformers once saved this buffer.
  std::vector<float> frequencies = rope_frequencies(rope);
  if (scalable && m.is_gguf() && m.has("rope_freqs"))
    divide_frequencies(m, "rope_freqs.weight", frequencies);
  return m.constant(frequencies);
}

}  // namespace

Rope read_rope(Config& config, const TransformerConfig& c, const RopeDefaults& defaults) {
  const Rope rope = config.is_gguf() ? read_gguf_rope(config.gguf(), c, defaults)
                                     : read_json_rope(config, c, defaults);
  check_fits_head(config, c, rope);
  return rope;
}

JsonValue rope_settings(Config& config) {
  const JsonValue older = config.json("rope_scaling");
  return older.is_unset_or("null") ? config.json("rope_parameters") : older;
}

TwoRopes read_two_ropes(Config& config, const TransformerConfig& c,
                        const TwoRopesDefaults& defaults) {
  TwoRopes ropes;
  if (config.is_gguf()) {
    GgufKeys& keys = config.gguf();
    ropes.full = read_gguf_rope(keys, c, defaults.full);
    const bool shares_base = defaults.sliding_base_key == defaults.full_base_key;
    ropes.sliding.base = keys.number("rope.freq_base_swa", bounds::kRopeBase)
                             .value_or(shares_base ? ropes.full.base : defaults.sliding.base);
    ropes.sliding.dimensions =
        keys.integer("rope.dimension_count_swa", bounds::kHeadDim).value_or(ropes.full.dimensions);
  } else {
    ropes = read_two_json_ropes(config, c, defaults);
  }
  check_fits_head(config, c, ropes.full);
  check_fits_head(config, c, ropes.sliding);
  return ropes;
}

void divide_frequencies(ModelBuilder& m, std::string_view tensor, std::span<float> frequencies) {
  const std::vector<float> divisors =
      m.values(m.tensor({tensor, tensor}, {std::ssize(frequencies)}));
  for (size_t i = 0; i < frequencies.size(); ++i) {
    if (divisors[i] <= 0) {
      fail("{}: tensor '{}' holds the divisor {}, so the file is damaged. Download it again.",
           m.config().file_name(), tensor, divisors[i]);
    }
    frequencies[i] /= divisors[i];
  }
}

JsonValue rope_type(const JsonValue& rope) { return first_set(rope["rope_type"], rope["type"]); }

RopeScaling read_rope_scaling(Config& config, const JsonValue& rope, int context_length) {
  const JsonValue type = rope_type(rope);
  const std::string kind = type.string().value_or("default");
  RopeScaling scaling;
  if (kind == "default") return scaling;
  if (kind == "linear") {
    scaling.kind = RopeScaling::Kind::linear;
    scaling.factor = required_number(rope["factor"], bounds::kRopeFactor);
    return scaling;
  }
  if (kind != "llama3" && kind != "yarn") type.refuse("Use linear, llama3 or yarn scaling.");
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  scaling.original_context =
      integer_in(first_set(config.json(kOriginal), rope[kOriginal]), bounds::kPositions)
          .value_or(context_length);
  if (kind == "yarn") {
    scaling.kind = RopeScaling::Kind::yarn;
    read_yarn(rope, context_length, scaling);
    return scaling;
  }
  scaling.kind = RopeScaling::Kind::llama3;
  scaling.factor = required_number(rope["factor"], bounds::kRopeFactor);
  scaling.low_freq_factor = required_number(rope["low_freq_factor"], bounds::kPositive);
  scaling.high_freq_factor = required_number(rope["high_freq_factor"], bounds::kPositive);
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    rope["high_freq_factor"].expect("above low_freq_factor");
  }
  return scaling;
}

void refuse_rope_variants(const JsonValue& rope, const RopeDefaults& allowed) {
  const bool may_be_partial = allowed.share > 0;
  for (const auto& [key, value] : rope.members()) {
    if (value.is_object() || (key.starts_with("mrope") && !may_be_partial && !allowed.has_axes) ||
        (key == "llama_4_scaling_beta" && !allowed.scales_queries) ||
        (key == "partial_rotary_factor" && !may_be_partial && !value.is_unset_or("1"))) {
      value.refuse("Use a model with the rotary positions that are usual for its type.");
    }
  }
}

Value rope_table(ModelBuilder& m, const Rope& rope, bool scalable) {
  return m.graph().rope_table(frequencies_of(m, rope, scalable), rope_amplitude(rope.scaling));
}

Value rope_table_by_coordinate(ModelBuilder& m, const Rope& rope, bool scalable) {
  return m.graph().rope_table_by_axes(frequencies_of(m, rope, scalable),
                                      rope_amplitude(rope.scaling),
                                      m.constant(std::vector<float>(rope.dimensions / 2)));
}

Value rope_table(ModelBuilder& m, const Rope& rope, RopeAxes axes) {
  read_sections(m.config(), axes.sections);
  if (!m.takes_images()) return rope_table(m, rope);
  const auto [times, rows, columns] = axes.sections;
  std::vector<float> chosen(rope.dimensions / 2);
  for (int i = 0; i < std::ssize(chosen); ++i) {
    const int in_turn = i < 3 * axes.sections[i % 3] ? i % 3 : 0;
    const int in_runs = i < times ? 0 : i < times + rows ? 1 : 2;
    chosen[i] = static_cast<float>(axes.interleaved ? in_turn : in_runs);
  }
  return m.graph().rope_table_by_axes(m.constant(rope_frequencies(rope)),
                                      rope_amplitude(rope.scaling), m.constant(chosen));
}

}  // namespace tandem
