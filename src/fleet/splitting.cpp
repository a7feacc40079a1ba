#include "fleet/splitting.h"

#include <map>

#include "base/error.h"

namespace tandem::fleet {
namespace {

void check_ranks(const ModelSpec& model, const std::string& file_name) {
  if (model.runs_on_gpu() && (model.tp > 1 || model.each.gpus > 1)) {
    fail(
        "{0}, line {1}: the model '{2}' has '{3} = {4}', and the CUDA pack cannot split a model "
        "over GPUs. Set '{3} = 1', and add workers to use more GPUs.",
        file_name, model.line, model.name, model.tp > 1 ? "tp" : "gpus",
        model.tp > 1 ? model.tp : model.each.gpus);
  }
  if (const Setting* numa = find_setting(model.settings, "--numa");
      model.tp > 1 && numa != nullptr && numa->values.back() == "on") {
    fail(
        "{}, line {}: 'numa' cannot be on with 'tp', which gives each rank a node already. Leave "
        "it out.",
        file_name, model.line);
  }
  // Every other word of a worker's command starts with "--".
  if (model.tp > 1 && model.source == ":") {
    fail("{}, line {}: mpirun would take the source ':' as the end of its command. Write './:'.",
         file_name, model.line);
  }
}

// The gateway pairs any prefill worker with any decode worker that serves the same name.
void check_pairs(const Fleet& fleet, const Profile& profile, const std::string& file_name) {
  std::map<std::string, int> tp_by_name;
  for (const Need& need : profile.needs) {
    if (need.kind.role == Role::regular) continue;
    for (const std::string& name : fleet.model(need.kind).served_names()) {
      const int tp = tp_by_name.try_emplace(name, need.kind.tp).first->second;
      if (tp == need.kind.tp) continue;
      fail(
          "{}, line {}: the prefill and decode workers of '{}' have a 'tp' of {} and of {}, so "
          "they "
          "cannot exchange KV pages. Give them the same 'tp'.",
          file_name, need.line, printable(name), tp, need.kind.tp);
    }
  }
}

}  // namespace

void check_splitting(const Fleet& fleet, const std::string& file_name) {
  for (const ModelSpec& model : fleet.models) check_ranks(model, file_name);
  for (const Profile& profile : fleet.profiles) check_pairs(fleet, profile, file_name);
}

}  // namespace tandem::fleet
