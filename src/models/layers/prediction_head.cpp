#include "models/layers/prediction_head.h"

#include "base/error.h"

namespace tandem {
namespace {

// Qwen keeps its head apart, and the others as a layer after the last.
void unify_head_names(ModelBuilder& m, const Scope& layer) {
  if (m.is_gguf()) return;
  constexpr std::pair<std::string_view, const char*> kNames[]{
      {"mtp.layers.0.", ""},
      {"mtp.fc.", "eh_proj."},
      {"mtp.pre_fc_norm_embedding.", "enorm."},
      {"mtp.pre_fc_norm_hidden.", "hnorm."},
      {"mtp.norm.", "shared_head.norm."}};
  for (const auto& [from, to] : kNames) m.tensors().rename(from, layer.stored_name(to));
}

}  // namespace

bool record_head_instead(ModelBuilder& m, const TransformerConfig& c, const HeadLayer& record) {
  m.description().head_kind = HeadKind::layer;
  const HeadTarget* target = m.head_target();
  if (target == nullptr) return false;
  if (m.info().architecture != target->info.architecture || c.layers != target->info.layers ||
      c.hidden_size != target->info.hidden_size) {
    fail("{} is the head of another model. Use the model that it was made for.",
         m.config().file_name());
  }
  Recorder& g = m.graph();
  const Scope layer = m.layer(c.layers);
  m.info().layers = c.layers + 1;
  unify_head_names(m, layer);

  const Value state = rms_norm(layer, g.input(c.hidden_size), {"hnorm", "nextn.hnorm"}, c.norm);
  const Value token =
      rms_norm(layer, g.embed_tokens(*target->embedding), {"enorm", "nextn.enorm"}, c.norm);
  const Value x =
      layer.linear(g.concatenate(token, state), {"eh_proj", "nextn.eh_proj"}, c.hidden_size);
  const Value hidden =
      rms_norm(layer, record(layer, x), {"shared_head.norm", "nextn.shared_head_norm"}, c.norm);
  lm_head(m, hidden, {target->output});
  g.tap(hidden);
  return true;
}

}  // namespace tandem
