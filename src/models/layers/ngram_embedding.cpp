#include "models/layers/ngram_embedding.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/mix.h"
#include "runtime/packs/weight_import.h"

namespace tandem {
namespace {

constexpr std::string_view kNgramModule = "ple.ple_embedding.";

int64_t next_prime(int64_t after) {
  const auto is_prime = [](int64_t number) {
    for (int64_t divisor = 2; divisor * divisor <= number; ++divisor) {
      if (number % divisor == 0) return false;
    }
    return number > 1;
  };
  while (!is_prime(++after)) {
  }
  return after;
}

// The heads of all the layers have consecutive primes as their sizes.
void derive_hashes(Config& config, int vocab_size, int index, NgramHashes& hashes) {
  constexpr uint64_t kLayerStride = 10007;
  const uint64_t seed = config.json("seed").integer().value_or(1234) + kLayerStride * index;
  const uint64_t bound = std::numeric_limits<int64_t>::max() / vocab_size / 2;
  for (int i = 0; i < hashes.longest; ++i)
    hashes.multipliers[i] = static_cast<int64_t>(2 * (mix(i + 1, seed) % bound) + 1);
  int64_t prime =
      integer_in(config.json("ngram_vocab_size_base"), {2, 1e9}).value_or(20'000'000) - 1;
  for (int earlier = 0; earlier < index * hashes.heads(); ++earlier) prime = next_prime(prime);
  int64_t rows = 0;
  for (int head = 0; head < hashes.heads(); ++head) {
    hashes.first_rows[head] = rows;
    rows += hashes.head_rows[head] = prime = next_prime(prime);
  }
  const JsonValue end = config.json("eos_token_id");
  const JsonValue first = end.is_array() && !end.items().empty() ? end.items().front() : end;
  if (!first.is_set()) first.expect("the token at which n-grams start afresh");
  hashes.end_token = *integer_in(first, {0, vocab_size - 1.0});
}

void read_gguf_hashes(GgufKeys& keys, int vocab_size, NgramHashes& hashes) {
  const auto read = [&](std::string_view key, int count, Bounds bounds, int64_t* out) {
    const std::vector<int64_t>* list = keys.integers(key);
    const auto is_within = [&](int64_t value) { return bounds.hold(static_cast<double>(value)); };
    if (list == nullptr || std::ssize(*list) != count || !std::ranges::all_of(*list, is_within)) {
      fail("{}: '{}' should have {} values, each {}. Convert the model again.",
           keys.metadata().file_name(), key, count, bounds.text());
    }
    std::ranges::copy(*list, out);
  };
  read("ple.layer_multipliers", hashes.longest, {0, 1e19}, hashes.multipliers);
  read("ple.head_vocab_sizes", hashes.heads(), {1, 1e10}, hashes.head_rows);
  read("ple.head_offsets", hashes.heads(), {0, 1e12}, hashes.first_rows);
  hashes.end_token = keys.size("ple.eos_token_id", {0, vocab_size - 1.0});
  keys.ignore("ple.image_token_id");
}

// Pages hold each position's token, so the tokens before a step's first are there with any prefix.
class NgramLookup final : public HostOp {
 public:
  NgramLookup(WeightFiles files, std::vector<Placement> parts)
      : files_(std::move(files)), parts_(std::move(parts)) {
    for (const Placement& part : parts_)
      ends_.push_back((ends_.empty() ? 0 : ends_.back()) + part.rows);
  }

  [[nodiscard]] bool has_kernel() const override { return false; }

  void run(const Call& call) override {
    const tandem_step& step = call.step;
    const auto& hashes = *reinterpret_cast<const NgramHashes*>(call.op.params);
    std::vector<int64_t> wanted;
    for (int sequence = 0; sequence < step.sequences; ++sequence) {
      const auto token_at = [&](int position) -> TokenId& {
        std::byte* page = static_cast<std::byte*>(step.pages) +
                          step.page_tables[sequence][position / kPagePositions] * step.page_bytes;
        return reinterpret_cast<TokenId*>(page + hashes.tokens_at)[position % kPagePositions];
      };
      for (int row = step.first_rows[sequence]; row < step.first_rows[sequence + 1]; ++row) {
        token_at(step.positions[row]) = step.tokens[row];
        add_rows(hashes, step.positions[row], token_at, wanted);
      }
    }
    const tandem_tensor& output = *call.op.outputs[0];
    const int64_t stride = padded_width(output.shape[1]);
    std::fill_n(static_cast<float*>(output.data), step.rows * stride, 0.0F);
    call.pool.for_each(std::ssize(wanted), [&](int64_t index, int /*thread*/) {
      const auto end = std::ranges::upper_bound(ends_, wanted[index]);
      const Placement& part = parts_[end - ends_.begin()];
      std::ranges::copy(read_vector(files_.read(part.part(wanted[index] - (*end - part.rows), 1))),
                        static_cast<float*>(output.data) + index / hashes.heads() * stride +
                            index % hashes.heads() * part.columns);
    });
  }

 private:
  static void add_rows(const NgramHashes& hashes, int position, const auto& token_at,
                       std::vector<int64_t>& rows) {
    const auto term = [&](TokenId token, int back) {
      return static_cast<uint64_t>(token) * hashes.multipliers[back];
    };
    uint64_t hash = term(token_at(position), 0);
    bool has_ended = false;
    for (int back = 1; back < hashes.longest; ++back) {
      has_ended = has_ended || back > position || token_at(position - back) == hashes.end_token;
      hash ^= term(has_ended ? hashes.end_token : token_at(position - back), back);
      for (int head = (back - 1) * hashes.heads_each; head < back * hashes.heads_each; ++head)
        rows.push_back(hashes.first_rows[head] +
                       static_cast<int64_t>(hash % hashes.head_rows[head]));
    }
  }

  WeightFiles files_;
  std::vector<Placement> parts_;
  std::vector<int64_t> ends_;  // The row at which each part ends.
};

// A safetensors file may have the table in parts, of any sizes.
std::vector<Placement> claim_table(const Scope& layer, int64_t rows, int row_width) {
  ModelBuilder& m = layer.model();
  const std::string module =
      m.is_gguf() ? "per_layer_token_embd."
                  : layer.stored_name(std::string(kNgramModule) + "ngram_embedding.");
  std::vector<std::string> names;
  const auto next_part = [&] { return fmt::format("{}shard_{}.weight", module, names.size()); };
  while (m.tensors().has(next_part())) names.push_back(next_part());
  if (names.empty()) names.push_back(module + "weight");
  std::vector<Placement> parts;
  int64_t found = 0;
  for (const std::string& name : names) {
    const StoredTensor* stored = m.tensors().find(name);
    const int64_t own = stored == nullptr || stored->shape.empty()
                            ? rows
                            : std::max<int64_t>(stored->shape.front(), 1);
    found += parts.emplace_back(m.tensors().claim(name, {own, row_width})).rows;
  }
  if (found < rows) {
    fail(
        "{}: the table of n-grams has {} rows, and its heads need {}. Download or convert the "
        "model again.",
        m.config().file_name(), found, rows);
  }
  return parts;
}

// The files repeat what the settings give, and transformers would believe the files.
void check_stored_hashes(const Scope& layer, const NgramHashes& hashes,
                         const std::optional<WeightFiles>& files) {
  ModelBuilder& m = layer.model();
  for (const auto& [name, values] :
       {std::pair{"layer_multipliers", std::span(hashes.multipliers, hashes.longest)},
        {"ngram_heads_vocab_sizes", std::span(hashes.head_rows, hashes.heads())},
        {"ngram_heads_offsets", std::span(hashes.first_rows, hashes.heads())}}) {
    const std::string stored = layer.stored_name(std::string(kNgramModule) + name);
    if (!m.tensors().has(stored)) continue;
    const Placement place = m.tensors().claim_integers(stored, std::ssize(values));
    if (files && std::memcmp(files->read(place).row(0), values.data(), values.size_bytes()) != 0) {
      fail(
          "{}: its 'seed' and 'ngram_vocab_size_base' do not give the tensor '{}'. Use the model's "
          "own settings.",
          m.config().file_name(), stored);
    }
  }
}

}  // namespace

NgramHashes read_ngram_hashes(Config& config, int vocab_size, int index) {
  NgramHashes hashes;
  hashes.longest = config.size({"ngram_size", "ple.ngram_size"}, {2, NgramHashes::kLongest}, 3);
  hashes.heads_each = config.size({"heads_per_ngram", "ple.heads_per_ngram"}, {1, 16}, 8);
  if (config.is_gguf()) {
    read_gguf_hashes(config.gguf(), vocab_size, hashes);
  } else {
    derive_hashes(config, vocab_size, index, hashes);
  }
  return hashes;
}

Value embed_ngrams(const Scope& layer, const NgramHashes& hashes, int row_width) {
  ModelBuilder& m = layer.model();
  StateLayout& state = m.description().state;
  NgramHashes& kept = state.keep(hashes);
  kept.tokens_at = state.add_paged(kPagePositions * sizeof(TokenId));
  int64_t rows = 0;
  for (int head = 0; head < hashes.heads(); ++head)
    rows = std::max(rows, hashes.first_rows[head] + hashes.head_rows[head]);
  std::vector<Placement> parts = claim_table(layer, rows, row_width);
  std::optional<WeightFiles> files;
  for (size_t i = 0; i < parts.size(); ++i)
    files = m.leave_in_file({layer.gguf_name(fmt::format("ngram_embd.{}.weight", i)), parts[i]});
  check_stored_hashes(layer, hashes, files);

  return m.graph().embed_on_host(
      files ? std::make_shared<NgramLookup>(std::move(*files), std::move(parts)) : nullptr,
      reinterpret_cast<const tandem_params*>(&kept), int64_t{hashes.heads()} * row_width);
}

}  // namespace tandem
