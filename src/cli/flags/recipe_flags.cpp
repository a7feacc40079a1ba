#include "cli/flags/recipe_flags.h"

#include <climits>

#include "cli/flags/flag_values.h"
#include "hub/resolve.h"
#include "models/draft/checkpoint.h"

namespace tandem::cli {

std::string lasting_name(const std::string& model) {
  return is_listed(model) ? std::filesystem::absolute(model).lexically_normal().string() : model;
}

void RecipeFlags::declare(Flags& flags, bool needs_data) {
  flags.add_model(model);
  flags.add("--data", data_, "From 'tandem draft collect'", "DIR").required = needs_data;
  flags.add("--type", type_, "The kind of draft: eagle3 by default").choices = {"eagle3", "dflash"};
  flags.add("--from", start_, "Start from this draft's shape and weights", "DRAFT");
  flags.add("--layers", layers_, "The draft's layers: by default 1, or 2 for dflash", "N");
  flags.add("--draft-vocab-size", vocabulary_,
            "Tokens that it can draft: by default those that make up 98% of the replies", "N");
  flags.add("--ttt-steps", ttt_steps_, "For eagle3, draft tokens in a row to learn: 3 by default",
            "N");
  flags.add("--block-size", block_size_, "For dflash, one more than its draft tokens: 8 by default",
            "N");
  flags.add("--max-anchors", max_anchors_, "For dflash, blocks in a batch: 256 by default", "N");
  flags.add("--total-seq-len", total_seq_len_,
            "Tokens in a batch: by default 2048, or the longest sample's", "N");
  flags.add("--batches-per-step", batches_per_step_, "Over all ranks: by default one each", "N");
  flags.add("--fsdp-shard", fsdp_shard_, "Under mpirun, divide the training state among the ranks");
  flags.add("--epochs", epochs_, "Times to go through the data", "N");
  flags.add("--validation", validation_, "Samples to hold out: by default a tenth, up to 64", "N");
  flags.add("--loss", loss_, "By default kl_div, or ce for dflash").choices = {"kl_div", "ce"};
  flags
      .add("--weighting", weighting_,
           "Weights of later draft tokens: by default even, or dpace for dflash")
      .choices = {"even", "decay", "dpace"};
  flags.add("--optimizer", optimizer_, "For the matrices: muon by default").choices = {"muon",
                                                                                       "adamw"};
  flags.add("--lr", learning_rate_, "AdamW's rate, and a tenth of Muon's: 3e-4 by default", "X");
  flags.add("--clip", clip_, "The gradient's largest norm: 1 by default, and 0 for any", "X");
  flags.add("--noise", noise_, "The most to add to hidden states: 0.05 by default", "X");
  flags.add("--seed", seed_, "For weights, order, noise and anchors: 0 by default", "S");
  engine.declare_machine(flags);
}

void RecipeFlags::read_shape(train::Recipe& recipe) const {
  recipe.type = type_ == "dflash" ? DraftType::dflash : DraftType::eagle3;
  if (start_) recipe.start = resolve_model(*start_, Need::weights);
  if (recipe.start && !type_ && DraftCheckpoint::is_at(*recipe.start)) {
    const JsonValue config = JsonValue::read(*recipe.start / "config.json");
    if (config["speculators_model_type"].string() == "dflash") recipe.type = DraftType::dflash;
  }
  if (recipe.type == DraftType::dflash ? ttt_steps_.has_value() : block_size_ || max_anchors_) {
    fail<UsageError>(
        "--ttt-steps is for eagle3, and --block-size and --max-anchors are for "
        "dflash. Leave out those of the other --type.");
  }
  if (start_ && (layers_ || vocabulary_ || block_size_)) {
    fail<UsageError>("--from fixes --layers, --draft-vocab-size and --block-size. Leave them out.");
  }
  recipe.layers = read_count("--layers", layers_, 1, 32);
  recipe.draft_vocab_size = read_count("--draft-vocab-size", vocabulary_, 2, INT_MAX);
  recipe.ttt_steps = read_count("--ttt-steps", ttt_steps_, 1, kMostDraftTokens);
  recipe.block_size = read_count("--block-size", block_size_, 2, kMostDraftTokens + 1);
  read_count("--max-anchors", max_anchors_, 1, 1 << 16, recipe.max_anchors);
}

train::Recipe RecipeFlags::recipe() const {
  train::Recipe recipe;
  read_shape(recipe);
  recipe.total_seq_len = read_count("--total-seq-len", total_seq_len_, 32, 1 << 17);
  recipe.batches_per_step = read_count("--batches-per-step", batches_per_step_, 1, 4096);
  recipe.fsdp_shard = fsdp_shard_;
  recipe.epochs = read_count("--epochs", epochs_, 1, 10'000);
  recipe.validation_samples = read_count("--validation", validation_, 0, INT_MAX);
  if (loss_) recipe.loss = loss_ == "ce" ? train::Loss::ce : train::Loss::kl_div;
  if (weighting_ == "even") recipe.weighting = train::Weighting::even;
  if (weighting_ == "decay") recipe.weighting = train::Weighting::decay;
  if (weighting_ == "dpace") recipe.weighting = train::Weighting::dpace;
  recipe.optimizer.muon = optimizer_ != "adamw";
  read_number("--lr", learning_rate_, 0, 1, recipe.optimizer.learning_rate);
  read_number("--clip", clip_, 0, 1e6, recipe.optimizer.clip);
  read_number("--noise", noise_, 0, 1e3, recipe.noise);
  recipe.seed = seed_.value_or(0);
  if (data_) recipe.data = *data_;
  recipe.model_name = lasting_name(model);
  return recipe;
}

}  // namespace tandem::cli
