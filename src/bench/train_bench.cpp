#include "bench/train_bench.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "bench/provenance.h"

namespace tandem::bench {
namespace {

constexpr std::array kTrainingMetrics{kStepMs,  "fetch_ms", "fwd_ms",
                                      "bwd_ms", "opt_ms",   kTokensPerSecond};

Json config_of(const train::Trainer& trainer, const train::Ranks& ranks, const Device& device) {
  const train::Recipe& recipe = trainer.recipe();
  const DraftConfig& draft = trainer.draft().config();
  Json config{{"benchmark", "train"},
              {"speculator_type", draft_type_name(draft.type)},
              {"verifier_name_or_path", recipe.model_name},
              {"total_seq_len", recipe.total_seq_len.value_or(0)},
              {"hidden_size", draft.layers.hidden_size},
              {"num_target_layers", draft.taps.size()},
              {"optimizer", recipe.optimizer.muon ? "muon" : "adamw"},
              {"lr", recipe.optimizer.learning_rate},
              {"hidden_states_dtype", "float32"},
              {"synthetic_data", !recipe.data},
              {"fsdp_shard", recipe.fsdp_shard},
              {"num_gpus_used", 0},
              {"seed", recipe.seed},
              {"data_path", recipe.data ? Json(recipe.data->string()) : Json()},
              {"num_layers", draft.layers.layers},
              {"draft_vocab_size", draft.draft_vocab_size},
              {"speculative_tokens", draft.speculative_tokens},
              {"batches_per_step", recipe.batches_per_step.value_or(0)},
              {"ranks", ranks.size()},
              {"threads", device.pool->size()}};
  if (draft.type == DraftType::dflash) config["max_anchors"] = recipe.max_anchors;
  return config;
}

}  // namespace

Json bench_train(train::Trainer& trainer, const train::Ranks& ranks, const Device& device,
                 StepCounts counts) {
  const std::vector<Step> steps =
      measure_steps(counts, [&](bool /*measured*/) -> std::optional<Step> {
        const std::optional<train::Record> record = trainer.step(1);
        if (!record) return std::nullopt;
        const Json profile = Json::parse(record->to_json()).at("profile");
        Step step;
        for (const char* name : kTrainingMetrics) step[name] = profile.at(name);
        return step;
      });
  // The heap never shrinks, so what is resident is also what is reserved.
  const double peak = peak_resident_mib("self");
  return make_result(
      provenance(device.packs.front()->name()), config_of(trainer, ranks, device),
      {{"peak_allocated_mb", peak},
       {"peak_reserved_mb", peak},
       {"training_state_mb", static_cast<double>(trainer.state_bytes()) / (1 << 20)}},
      counts, steps);
}

std::string describe_train_result(const Json& result) {
  return timing_table(result, kTrainingMetrics) +
         fmt::format("\n\nrank 0: {:.1f} tokens/s over {} steps, and a peak of {:.0f} MiB\n",
                     result["aggregate"]["effective_rank0_tokens_per_s"].get<double>(),
                     result["per_step"].size(),
                     result["memory"]["peak_allocated_mb"].get<double>());
}

}  // namespace tandem::bench
