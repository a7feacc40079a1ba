#include "train/learn/learn_folder.h"

#include <fcntl.h>

#include <cstdio>
#include <numeric>

#include "base/atomic_file.h"
#include "base/files.h"
#include "base/float16.h"
#include "formats/safetensors.h"
#include "json/writer.h"
#include "train/recipe.h"

namespace tandem::train {
namespace {

namespace fs = std::filesystem;

void save_untrained(const Checkpoint& target, const std::string& name, const Device& device,
                    const fs::path& folder) {
  constexpr int kTokens = 32;
  Recipe recipe;
  recipe.model_name = name;
  DraftConfig config = design_draft(recipe, target, default_taps(target.info().layers));
  std::vector<TokenId> vocabulary(std::min(kTokens, target.info().vocab_size));
  std::iota(vocabulary.begin(), vocabulary.end(), 0);
  config.draft_vocab_size = static_cast<int>(vocabulary.size());
  TrainableDraft(config, vocabulary, target, device, 0).save(folder);
}

void check_can_learn(const fs::path& folder, const Checkpoint& target) {
  if (DraftCheckpoint::is_at(folder)) {
    const DraftCheckpoint draft(folder, target);
    if (draft.config().type == DraftType::eagle3 && !draft.has_own_embedding() &&
        !draft.has_own_head(target)) {
      return;
    }
  }
  fail(
      "--learn cannot go on from {}. It needs an EAGLE-3 draft with the model's embedding and "
      "head, which a DFlash draft or a language model is not. Start a new folder with no --draft.",
      folder.string());
}

}  // namespace

std::string Learning::to_json(bool has_stopped) const {
  JsonWriter json;
  json.begin_object().key("version").integer(kVersion).key("has_draft").boolean(has_draft);
  if (has_stopped) json.key("stopped").boolean(true);
  json.key("next_sample").integer(next_sample).key("rounds").begin_list();
  for (const Round& round : rounds) {
    json.begin_object().key("time").integer(round.time).key("samples").integer(round.samples);
    json.key("acceptance_length").number(round.acceptance_length);
    json.key("expected_speedup").number(round.expected_speedup);
    json.key("taken_up").boolean(round.is_taken_up).end_object();
  }
  return json.end_list().end_object().take();
}

Learning LearnFolder::read_learning() const {
  const JsonValue json = read_own_json(rounds_file(), "Delete its folder to start afresh.");
  if (json["version"].integer() != Learning::kVersion)
    json["version"].refuse("Use a newer tandem.");
  Learning learning{
      json["has_draft"].boolean().value_or(false), json["next_sample"].integer().value_or(0), {}};
  for (const JsonValue& round : json["rounds"].items()) {
    learning.rounds.push_back({round["time"].integer().value_or(0),
                               round["samples"].integer().value_or(0),
                               round["acceptance_length"].number().value_or(0),
                               round["expected_speedup"].number().value_or(0),
                               round["taken_up"].boolean().value_or(false)});
  }
  return learning;
}

void LearnFolder::write(const Learning& learning) const {
  replace_file(rounds_file(), learning.to_json() + "\n");
}

bool LearnFolder::is_whole() const { return is_listed(rounds_file()) && is_listed(draft()); }

fs::file_time_type LearnFolder::last_change() const {
  std::error_code gone;
  return fs::last_write_time(Sample::file_for(data(), 0).parent_path(), gone);
}

void LearnFolder::prepare(const Device& device, const std::optional<fs::path>& start) const {
  check_trainable(target_.description(), model_name_);
  // The data names its model, so it gives the clearest refusal.
  if (DatasetInfo::is_in(data())) static_cast<void>(DatasetInfo::read(data(), target_));
  if (!is_listed(rounds_file())) {
    if (DraftCheckpoint::is_at(folder_))
      fail("{0} is a draft. To go on from it, use --learn NEW_FOLDER --draft {0}.",
           folder_.string());
    if (is_listed(draft()) || !Sample::files_in(data()).empty())
      fail("{} holds a draft or data that no server made. Give --learn another folder.",
           folder_.string());
    make_private_folder(folder_);
    write({});
  }
  Learning learning = read_learning();
  if (!is_listed(draft()) || (start && !learning.has_draft && learning.rounds.empty())) {
    if (start) check_can_learn(*start, target_);
    replace_draft([&](const fs::path& folder) {
      if (!start) {
        save_untrained(target_, model_name_, device, folder);
        return;
      }
      for (const std::string_view file : {std::string_view("config.json"), kSafetensorsFile})
        fs::copy_file(*start / file, folder / file);
    });
    learning.has_draft = start.has_value();
    write(learning);
  }
  check_can_learn(draft(), target_);
  static_cast<void>(prepare_data());
}

DatasetInfo LearnFolder::prepare_data() const {
  make_private_folder(folder_);
  make_private_folder(data());
  Sample::make_folder(data());
  const std::vector<int> taps = DraftCheckpoint(draft(), target_).config().taps;
  if (DatasetInfo::is_in(data())) {
    DatasetInfo info = DatasetInfo::read(data(), target_);
    if (info.taps == taps) return info;
    if (!Sample::files_in(data()).empty())
      fail("{} has other taps than its draft. Delete one of the two.", data().string());
  }
  DatasetInfo info = DatasetInfo::of(target_, model_name_, taps);
  info.weights_hash = "served";
  info.write(data());
  return info;
}

void LearnFolder::replace_draft(const std::function<void(const fs::path&)>& save) const {
  const fs::path next = folder_ / "draft.partial";
  fs::remove_all(next);
  make_private_folder(next);
  save(next);
  if (::renameat2(AT_FDCWD, next.c_str(), AT_FDCWD, draft().c_str(), RENAME_EXCHANGE) != 0) {
    // There is none yet, or the file system cannot exchange two names.
    fs::remove_all(draft());
    fs::rename(next, draft());
  }
  fs::remove_all(next);
}

LearnFolder::Stock LearnFolder::trim_data(uint64_t most_bytes) const {
  Stock stock;
  std::vector<fs::path> files = Sample::files_in(data());
  if (!files.empty()) stock.next_sample = Sample::number_of(files.back()) + 1;
  bool is_full = false;
  std::ranges::reverse(files);
  for (const fs::path& file : files) {
    std::error_code gone;
    const uint64_t bytes = fs::file_size(file, gone);
    if (gone) continue;
    is_full |= bytes > most_bytes - stock.bytes;
    if (is_full) {
      fs::remove(file, gone);
      continue;
    }
    stock.bytes += bytes;
    ++stock.samples;
  }
  return stock;
}

void LearnFolder::write_sample(const DatasetInfo& info, int64_t number,
                               const ServedText& text) const {
  Sample{Sample::file_for(data(), number), text.tokens, text.loss_mask}.write(
      info, [&](int64_t row, std::span<float> out) {
        std::ranges::transform(std::span(text.states).subspan(row * out.size(), out.size()),
                               out.begin(), bf16_to_float);
      });
}

}  // namespace tandem::train
