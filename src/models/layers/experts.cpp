#include "models/layers/experts.h"

#include "base/error.h"
#include "models/layers/mlp.h"

namespace tandem {
namespace {

// Finds each expert's part of one of its three matrices, or of their biases.
using ExpertPlaces = std::function<Placement(int)>;

struct ExpertStacks {
  ExpertPlaces gate;
  ExpertPlaces up;
  ExpertPlaces down;
};

// Claims a layer's experts in whichever layout its files have.
class ExpertFinder {
 public:
  ExpertFinder(const Scope& layer, const ExpertsConfig& e, int64_t width)
      : tensors_(layer.model().tensors()), e_(e), width_(width), is_gguf_(layer.model().is_gguf()) {
    prefix_ = layer.stored_name({e.transformers_prefix, ""});
    // MLX makes a module of each stack, and its families put those in different places.
    for (const std::string& prefix :
         {layer.stored_name("mlp.switch_mlp."), prefix_ + "switch_glu.", prefix_}) {
      if (is_gguf_ || is_mlx_ || !tensors_.has(prefix + "down_proj.weight")) continue;
      is_mlx_ = true;
      prefix_ = prefix;
    }
  }

  ExpertStacks matrices() {
    if (!tensors_.has(name_apart("down", 0))) return stacked(false);
    if (!e_.gated) return {apart("up", {e_.size, width_}), {}, apart("down", {width_, e_.size})};
    return {apart("gate", {e_.size, width_}), apart("up", {e_.size, width_}),
            apart("down", {width_, e_.size})};
  }

  ExpertStacks biases() { return stacked(true); }

 private:
  [[nodiscard]] std::string name_apart(const char* matrix, int index) const {
    if (is_gguf_) return fmt::format("{}ffn_{}.{}.weight", prefix_, matrix, index);
    return fmt::format("{}{}.{}_proj.weight", prefix_, index, matrix);
  }

  ExpertPlaces apart(const char* matrix, const std::vector<int64_t>& shape) {
    std::vector<Placement> places;
    // After a fault the rest are not worth a placement each, as a bad count could make them
    // millions.
    for (int index = 0; index < e_.count && (index == 0 || !tensors_.has_fault()); ++index)
      places.push_back(tensors_.claim(name_apart(matrix, index), shape));
    return [places = std::move(places)](int index) { return places.at(index); };
  }

  [[nodiscard]] std::string stacked_name(const char* matrix, bool is_bias) const {
    const char* suffix = is_bias ? "bias" : "weight";
    if (is_gguf_) return fmt::format("{}ffn_{}_exps.{}", prefix_, matrix, suffix);
    if (is_mlx_) return fmt::format("{}{}_proj.{}", prefix_, matrix, suffix);
    return fmt::format("{}{}_proj{}", prefix_, matrix, is_bias ? "_bias" : "");
  }

  [[nodiscard]] bool is_transposed() const {
    const StoredTensor* down = tensors_.find(stacked_name("down", false));
    return e_.transposed_and_interleaved ||
           (e_.may_be_transposed && down != nullptr && e_.size != width_ &&
            down->shape == std::vector<int64_t>{e_.count, e_.size, width_});
  }

  ExpertPlaces stack(const char* matrix, bool is_bias, int64_t outputs, int64_t inputs) {
    const std::string name = stacked_name(matrix, is_bias);
    const bool in_blocks = !is_gguf_ && !is_bias && tensors_.has(name + "_blocks");
    const bool transposed = !is_gguf_ && !is_mlx_ && !is_bias && !in_blocks && is_transposed();
    const Placement all = in_blocks    ? tensors_.claim_mxfp4(name, e_.count, outputs, inputs)
                          : is_bias    ? tensors_.claim(name, {e_.count, outputs}, true)
                          : transposed ? tensors_.claim(name, {e_.count, inputs, outputs})
                                       : tensors_.claim(name, {e_.count, outputs, inputs});
    return [all, transposed, each = all.outputs() / e_.count](int index) {
      const Placement own = all.part(index * each, each);
      return transposed ? own.transposed() : own;
    };
  }

  ExpertStacks stacked(bool is_bias) {
    const int64_t size = e_.size;
    ExpertPlaces down = stack("down", is_bias, width_, size);
    if (!e_.gated) return {stack("up", is_bias, size, width_), {}, std::move(down)};
    if ((is_gguf_ || is_mlx_) && !tensors_.has(stacked_name("gate_up", is_bias))) {
      return {stack("gate", is_bias, size, width_), stack("up", is_bias, size, width_),
              std::move(down)};
    }
    const ExpertPlaces both = stack("gate_up", is_bias, 2 * size, width_);
    const int64_t run = !is_gguf_ && e_.transposed_and_interleaved ? 1 : 0;
    return {[=](int index) { return both(index).part(0, size, run); },
            [=](int index) { return both(index).part(run > 0 ? run : size, size, run); },
            std::move(down)};
  }

  TensorMap& tensors_;
  const ExpertsConfig& e_;
  int64_t width_;
  bool is_gguf_;
  bool is_mlx_ = false;
  std::string prefix_;
};

void read_groups(Config& config, const ExpertsDefaults& defaults, ExpertsConfig& e) {
  if (defaults.groups == 0) {
    config.allow_only({{"n_group", "1"}, {"topk_group", "1"}},
                      "Use a model that chooses among all its experts by their sigmoids.");
    config.gguf().allow_only("expert_group_count", 1);
    config.gguf().allow_only("expert_group_used_count", 1);
    return;
  }
  e.groups =
      config.integer({"n_group", "expert_group_count"}, bounds::kExperts).value_or(defaults.groups);
  e.kept_groups = config.integer({"topk_group", "expert_group_used_count"}, bounds::kExperts)
                      .value_or(defaults.kept_groups);
  const int size = e.count / e.groups;
  if (e.count % e.groups != 0 || e.kept_groups > e.groups ||
      (e.kept_groups < e.groups && (size < 2 || e.kept_groups * size < e.used))) {
    fail(
        "{}: a token cannot use {} experts from {} of {} groups of {} experts in all. Correct the "
        "counts.",
        config.file_name(), e.used, e.kept_groups, e.groups, e.count);
  }
}

void read_sigmoid_router(Config& config, const ExpertsDefaults& defaults, ExpertsConfig& e) {
  e.sigmoid = e.has_choice_biases = true;
  e.normalized = config.boolean({"norm_topk_prob", "expert_weights_norm"}).value_or(true);
  // GGUF writes 0 for no scale.
  const double scale =
      config.number({defaults.scale_key, "expert_weights_scale"}, {0, bounds::kPositive.most})
          .value_or(config.is_gguf() ? 1 : defaults.scale);
  e.share_scale = scale == 0 && config.is_gguf() ? 1 : static_cast<float>(scale);
  e.share_epsilon = 1e-20F;
  config.allow_only({{"scoring_func", R"("sigmoid")"}},
                    "Use a model that chooses its experts by their sigmoids.");
  read_groups(config, defaults, e);
}

}  // namespace

ExpertsConfig read_experts(Config& config, const TransformerConfig& c,
                           const ExpertsDefaults& defaults) {
  const bool has_other_key =
      config.json("num_local_experts").is_set() && !config.json(defaults.count_key).is_set();
  ExpertsConfig e;
  e.count = config.size({has_other_key ? "num_local_experts" : defaults.count_key, "expert_count"},
                        bounds::kExperts, defaults.count);
  e.used =
      config.size({defaults.used_key, "expert_used_count"}, bounds::kUsedExperts, defaults.used);
  e.size = config.size(defaults.size_key, bounds::kFfn, defaults.size);
  e.activation = c.mlp.activation;
  if (defaults.sigmoid) {
    read_sigmoid_router(config, defaults, e);
  } else {
    config.gguf().allow_only_true("expert_weights_norm");
  }
  config.gguf().allow_only("expert_gating_func", defaults.sigmoid ? 2 : 1);
  if (e.used > e.count) {
    fail("{}: a token cannot use {} of {} experts. Correct the counts.", config.file_name(), e.used,
         e.count);
  }
  return e;
}

std::vector<bool> read_dense_layers(Config& config, int layers, int usual) {
  const int first = config
                        .integer({"first_k_dense_replace", "leading_dense_block_count"},
                                 {0, bounds::kLayers.most})
                        .value_or(usual);
  const JsonValue kinds = config.json("mlp_layer_types");
  const JsonValue frequency = config.json("moe_layer_freq");
  if (!frequency.is_array() && !frequency.is_unset_or("1"))
    frequency.refuse("Use a model with experts in every later layer.");
  const JsonValue& list = kinds.is_set() ? kinds : frequency;
  const std::vector<JsonValue> items =
      list.is_array() || kinds.is_set() ? list.items() : std::vector<JsonValue>();
  if (list.is_array() && std::ssize(items) != layers)
    list.expect(fmt::format("one value for each of {} layers", layers));
  std::vector<bool> dense(layers);
  for (int i = 0; i < layers; ++i) {
    if (kinds.is_set() && items[i].string() != "dense" && items[i].string() != "sparse")
      items[i].expect("dense or sparse");
    dense[i] = items.empty()    ? i < first
               : kinds.is_set() ? items[i].string() == "dense"
                                : items[i].integer() == 0;
  }
  return dense;
}

void skip_prediction_layers(ModelBuilder& m, int layers) {
  const int further = integer_in(m.config().json("num_nextn_predict_layers"), {0, 64}).value_or(1);
  for (int i = 0; i < further && !m.is_gguf(); ++i)
    m.tensors().skip_prefix(m.layer(layers + i).stored_name(""));
}

void unify_expert_names(ModelBuilder& m) {
  if (m.is_gguf()) return;
  constexpr std::string_view kBiases = "mlp.gate.e_score_correction_bias";
  constexpr std::pair<std::string_view, std::string_view> kChanges[]{
      {"block_sparse_moe.", "mlp."},
      {"feed_forward.", "mlp."},
      {".w1.", ".gate_proj."},
      {".w3.", ".up_proj."},
      {".w2.", ".down_proj."},
      {"shared_experts.", "shared_expert."},
      {"mlp.gate.proj.", "mlp.gate."},
      {"mlp.e_score_correction_bias", kBiases},
      {"mlp.experts.e_score_correction_bias", kBiases},
      {"mlp.expert_bias", kBiases}};
  for (const auto& [from, to] : kChanges) m.tensors().rename(from, to);
}

Value mixture(const Scope& layer, const ExpertsConfig& e, Value h) {
  const Value routed = experts(layer, e, h, route(layer, e, h));
  return e.shared_size > 0 ? routed + shared_expert(layer, e, h) : routed;
}

Value shared_expert(const Scope& layer, const ExpertsConfig& e, Value h) {
  const MlpConfig mlp{e.shared_size, e.activation, Bias::no, kSharedExpertNames, e.limit};
  return e.gated ? gated_mlp(layer, mlp, h) : plain_mlp(layer, mlp, h);
}

Value route(const Scope& layer, const ExpertsConfig& e, Value x, const Vector* factors) {
  ModelBuilder& m = layer.model();
  Value logits = layer.linear(x, e.router, e.count, e.bias, Role::precise);
  if (e.router_cap > 0) logits = x.recorder->cap(logits, e.router_cap);
  Routing routing{e.used,  e.normalized,    factors,  e.sigmoid,
                  nullptr, e.share_epsilon, e.groups, e.kept_groups};
  if (e.share_scale != 1) routing.factors = &m.constant(std::vector(e.count, e.share_scale));
  if (e.has_choice_biases) {
    routing.choice_biases = &m.vector(
        layer.tensor({"mlp.gate.e_score_correction_bias", "exp_probs_b.bias"}, {e.count}));
  }
  return x.recorder->route(logits, routing);
}

Value experts(const Scope& layer, const ExpertsConfig& e, Value h, Value routes) {
  ExpertFinder finder(layer, e, h.width());
  const ExpertStacks matrices = finder.matrices();
  const ExpertStacks biases = e.bias == Bias::yes ? finder.biases() : ExpertStacks{};
  const auto load = [&](std::string_view name, ExpertPlaces ExpertStacks::* which) {
    const auto spec = [&](const char* suffix, const ExpertPlaces& places, Role role) {
      return WeightSpec{layer.gguf_name(name) + suffix, places(0), role, e.count, places};
    };
    const Role role = which == &ExpertStacks::gate ? Role::matrix : Role::mlp_values;
    Linear stack = layer.model().matrix(spec(".weight", matrices.*which, role));
    if (biases.*which)
      stack.bias = &layer.model().vector(spec(".bias", biases.*which, Role::vector));
    return stack;
  };
  if (!e.gated) {
    return h.recorder->experts(h, routes,
                               {load("ffn_up_exps", &ExpertStacks::gate),
                                {},
                                load("ffn_down_exps", &ExpertStacks::down),
                                e.activation});
  }
  return h.recorder->experts(
      h, routes,
      {load("ffn_gate_exps", &ExpertStacks::gate), load("ffn_up_exps", &ExpertStacks::up),
       load("ffn_down_exps", &ExpertStacks::down), e.activation, e.limit});
}

}  // namespace tandem
