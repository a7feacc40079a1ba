#include "models/builder/model_builder.h"

#include <fmt/format.h>

namespace tandem {

Module Module::interleaved(int head_dim) const {
  return {name, weight.interleaved(head_dim),
          bias ? std::optional(bias->interleaved(head_dim)) : std::nullopt};
}

bool Scope::is_last_layer() const {
  return layer_ + 1 == model_->info().layers && !model_->taps_final_state();
}

std::string Scope::gguf_name(std::string_view name) const {
  return layer_ < 0 ? std::string(name)
                    : fmt::format("{}{}.{}", model_->gguf_layers_prefix_, layer_, name);
}

std::string Scope::stored_name(Name name) const {
  if (model_->is_gguf()) return gguf_name(name.gguf);
  if (layer_ < 0) return std::string(name.transformers);
  return fmt::format("{}{}.{}", model_->layers_prefix_, layer_, name.transformers);
}

bool Scope::has(Name module) const {
  return model_->tensors().has(stored_name(module) + ".weight");
}

void Scope::skip(Name module) const { model_->tensors().skip_prefix(stored_name(module) + "."); }

std::optional<Placement> Scope::claim_bias(Name name, int64_t outputs, Bias bias) const {
  const std::string stored = stored_name(name) + ".bias";
  if (bias == Bias::no || (bias == Bias::if_stored && !model_->tensors().has(stored)))
    return std::nullopt;
  return model_->tensors().claim(stored, {outputs});
}

Module Scope::module(Name name, const std::vector<int64_t>& shape, Bias bias) const {
  Placement weight = model_->tensors().claim(stored_name(name) + ".weight", shape);
  if (shape.size() > 2) weight = weight.reshaped(shape.front());
  return {gguf_name(name.gguf), std::move(weight), claim_bias(name, shape.front(), bias)};
}

Module Scope::transposed_module(Name name, int64_t outputs, int64_t inputs, Bias bias) const {
  // Quantisers replace such a module with an ordinary one.
  if (model_->is_gguf() || model_->tensors().is_joined(stored_name(name) + ".weight"))
    return module(name, {outputs, inputs}, bias);
  return {gguf_name(name.gguf), module(name, {inputs, outputs}).weight.transposed(),
          claim_bias(name, outputs, bias)};
}

Module Scope::part(const Module& whole, std::string_view gguf_name, int64_t first, int64_t count,
                   int64_t in_runs_of) const {
  return {this->gguf_name(gguf_name), whole.weight.part(first, count, in_runs_of),
          whole.bias ? std::optional(whole.bias->part(first, count, in_runs_of)) : std::nullopt};
}

Module Scope::picked(const Module& whole, std::string_view gguf_name,
                     const std::vector<int64_t>& outputs) const {
  // After a fault only the size matters, and a bad count could make the lists take gigabytes.
  if (model_->tensors().has_fault()) return part(whole, gguf_name, 0, std::ssize(outputs));
  return {this->gguf_name(gguf_name), whole.weight.picked(outputs),
          whole.bias ? std::optional(whole.bias->picked(outputs)) : std::nullopt};
}

Linear Scope::load(const Module& module, Role role) const {
  Linear layer = model_->matrix({module.name + ".weight", module.weight, role});
  if (module.bias) layer.bias = &model_->vector({module.name + ".bias", *module.bias});
  return layer;
}

Value Scope::linear(Value x, const Module& module, Role role) const {
  return x.recorder->linear(x, load(module, role));
}

Value Scope::linear(Value x, Name name, int64_t outputs, Bias bias, Role role) const {
  return linear(x, module(name, {outputs, x.width()}, bias), role);
}

WeightSpec Scope::tensor(Name name, const std::vector<int64_t>& shape) const {
  return {gguf_name(name.gguf), model_->tensors().claim(stored_name(name), shape)};
}

ModelBuilder::ModelBuilder(Config config, TensorMap tensors, WeightSource& source,
                           RecordOptions options)
    : Scope(*this, -1),
      config_(std::move(config)),
      tensors_(std::move(tensors)),
      source_(source),
      options_(std::move(options)) {
  if (options_.target_state != nullptr) description_.state = options_.target_state->for_draft();
  description_.state.share_among(options_.ranks);
}

Scope ModelBuilder::begin_layer(int index, Value residual) {
  residuals_.push_back(residual);
  return layer(index);
}

void ModelBuilder::end_layers(Value residual) {
  residuals_.push_back(residual);
  if (taps_final_state()) return;
  for (const int layers : options_.taps) recorder_.tap(residuals_.at(layers));
}

Linear ModelBuilder::matrix(const WeightSpec& spec) {
  if (const auto known = matrices_.find(spec.name); known != matrices_.end()) return known->second;
  description_.weights.push_back(spec);
  return matrices_[spec.name] = source_.matrix(spec);
}

const Vector& ModelBuilder::vector(const WeightSpec& spec) {
  const auto [known, is_new] = vectors_.try_emplace(spec.name);
  if (is_new) description_.weights.push_back(spec);
  if (known->second == nullptr) known->second = &source_.vector(spec);
  return *known->second;
}

std::vector<float> ModelBuilder::values(const WeightSpec& spec) {
  if (vectors_.try_emplace(spec.name).second) description_.weights.push_back(spec);
  return source_.values(spec);
}

const tandem_kv_layer& ModelBuilder::add_kv_cache(int heads, int head_dim, int window) {
  return add_kv_layer(description_.state, options_.kv, heads, head_dim,
                      options_.target_state == nullptr ? window : 0);
}

const tandem_entry_layer& ModelBuilder::add_entry_cache(int heads, int key_dim, int value_dim) {
  return add_entry_layer(description_.state, entry_type(), heads, key_dim, value_dim);
}

const tandem_index_layer& ModelBuilder::add_index_cache(const IndexShape& shape) {
  return add_index_layer(description_.state, entry_type(), shape);
}

std::optional<WeightFiles> ModelBuilder::leave_in_file(WeightSpec spec) {
  spec.role = Role::table;
  description_.weights.push_back(std::move(spec));
  return source_.files();
}

}  // namespace tandem
