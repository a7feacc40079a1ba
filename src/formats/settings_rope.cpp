// The rotary positions of config.json.

#include "formats/settings_json.h"

namespace tandem::config_json {
namespace {

constexpr Bounds kRotaryShare{1e-3, 1};
constexpr double kQuarter = 0.25;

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
  if (!scaling.attention_factor && unless_zero(rope["mscale"]) &&
      unless_zero(rope["mscale_all_dim"])) {
    // Their ratio needs a logarithm, and libm's would let the bits depend on the machine.
    if (rope["mscale"].number() != rope["mscale_all_dim"].number()) {
      rope["mscale"].refuse("State the attention_factor that it stands for.");
    }
    scaling.attention_factor = 1;
  }
}

JsonValue type_of_rope(const JsonValue& rope) { return first_set(rope["rope_type"], rope["type"]); }

void read_scaling(const JsonValue& json, const JsonValue& rope, ModelConfig& config) {
  const JsonValue type = type_of_rope(rope);
  const std::string kind = type.string().value_or("default");
  RopeScaling& scaling = config.rope_scaling;
  if (kind == "default") return;
  if (kind == "linear") {
    scaling.kind = RopeScaling::Kind::linear;
    scaling.factor = required_number(rope["factor"], bounds::kRopeFactor);
    return;
  }
  if (kind != "llama3" && kind != "yarn") type.refuse("Use linear, llama3 or yarn scaling.");
  constexpr std::string_view kOriginal = "original_max_position_embeddings";
  scaling.original_context =
      integer_in(first_set(json[kOriginal], rope[kOriginal]), bounds::kPositions)
          .value_or(config.context_length);
  if (kind == "yarn") {
    scaling.kind = RopeScaling::Kind::yarn;
    read_yarn(rope, config.context_length, scaling);
    return;
  }
  scaling.kind = RopeScaling::Kind::llama3;
  scaling.factor = required_number(rope["factor"], bounds::kRopeFactor);
  scaling.low_freq_factor = required_number(rope["low_freq_factor"], bounds::kPositive);
  scaling.high_freq_factor = required_number(rope["high_freq_factor"], bounds::kPositive);
  if (scaling.high_freq_factor <= scaling.low_freq_factor) {
    rope["high_freq_factor"].expect("above low_freq_factor");
  }
}

// For text, Qwen3.5's positions in three dimensions come to plain ones.
void refuse_variants(const JsonValue& rope, bool may_be_partial, bool may_have_sections) {
  for (const auto& [key, value] : rope.members()) {
    if (value.is_object() || (key.starts_with("mrope") && !may_have_sections) ||
        key == "llama_4_scaling_beta" ||
        (key == "partial_rotary_factor" && !may_be_partial && !value.is_unset_or("1"))) {
      value.refuse("Use a model with the rotary positions that are usual for its type.");
    }
  }
}

// Gemma's layers with a window have a RoPE of their own.
void read_two_ropes(const JsonValue& json, const ModelType& type, Family family,
                    ModelConfig& config) {
  const JsonValue both = json["rope_parameters"];
  for (const auto& [key, value] : both.members()) {
    if (!key.ends_with("_attention")) value.refuse("Give it for each kind of attention.");
  }
  const JsonValue local = both["sliding_attention"];
  refuse_variants(local, false, false);
  if (type_of_rope(local).string().value_or("default") != "default") {
    type_of_rope(local).refuse("Use a model whose layers with a window have plain positions.");
  }
  config.window_rope_base =
      number_in(first_set(local["rope_theta"], json["rope_local_base_freq"]), bounds::kRopeBase)
          .value_or(10000);

  const JsonValue global = first_set(json["rope_scaling"], both["full_attention"]);
  const JsonValue base = first_set(
      first_set(global["rope_theta"], both["full_attention"]["rope_theta"]), json["rope_theta"]);
  config.rope_base = number_in(base, bounds::kRopeBase).value_or(type.rope_base);
  const bool proportional = type_of_rope(global).string() == "proportional";
  refuse_variants(global, proportional, false);
  if (proportional) {
    config.turning_share = number_in(global["partial_rotary_factor"], kRotaryShare).value_or(1);
    config.rope_scaling.kind = RopeScaling::Kind::linear;
    config.rope_scaling.factor = number_in(global["factor"], bounds::kRopeFactor).value_or(1);
  } else if (family == Family::gemma4 && !both.is_set()) {
    config.turning_share = kQuarter;
  } else {
    read_scaling(json, global, config);
  }
}

}  // namespace

void read_rope(const JsonValue& json, const ModelType& type, ModelConfig& config) {
  const Family family = find_architecture(type.architecture)->family;
  if (family == Family::gemma3 || family == Family::gemma4) {
    read_two_ropes(json, type, family, config);
    return;
  }
  const JsonValue rope =
      json["rope_scaling"].is_unset_or("null") ? json["rope_parameters"] : json["rope_scaling"];
  refuse_variants(rope, family == Family::qwen35, family == Family::qwen35);
  const JsonValue base = first_set(rope["rope_theta"], json["rope_theta"]);
  if (!base.is_set()) {
    refuse_null(rope["rope_theta"]);
    refuse_null(json["rope_theta"]);
  }
  if (!base.is_set() && json["rope_parameters"]["rope_theta"].is_set()) {
    json["rope_scaling"].refuse("Move its settings into rope_parameters, which has the base.");
  }
  config.rope_base = number_in(base, bounds::kRopeBase).value_or(type.rope_base);
  read_scaling(json, rope, config);
  if (family == Family::qwen35) {
    const JsonValue share = first_set(rope["partial_rotary_factor"], json["partial_rotary_factor"]);
    config.rotary_dim =
        static_cast<int>(config.head_dim * number_in(share, kRotaryShare).value_or(kQuarter));
    if (config.rotary_dim == 0) share.expect("large enough for part of a head to turn");
  }
  if (family == Family::gpt_oss && !rope.is_set()) {
    RopeScaling& scaling = config.rope_scaling;
    scaling.kind = RopeScaling::Kind::yarn;
    scaling.factor = 32;
    scaling.original_context = 4096;
    scaling.truncate = false;
  }
}

}  // namespace tandem::config_json
