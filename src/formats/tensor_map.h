#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/packing.h"
#include "formats/placement.h"
#include "formats/quantization.h"
#include "formats/stored_tensor.h"

namespace tandem {

// The tensors that one file's header lists.
struct TensorList {
  std::string file_name;
  std::vector<StoredTensor> tensors;
};

// The tensors of a model's files by name, and which of them the model has claimed. It needs only
// headers, so a model can be checked before it is downloaded.
class TensorMap {
 public:
  // `files` must outlive the map. `config_name` is the file that messages blame for a missing
  // tensor.
  TensorMap(std::span<const TensorList> files, std::string config_name);

  // Makes a failed claim return a placeholder, and leaves its error for check_claims() to throw. A
  // model can then be recorded without its files, or report a bad setting before its effects.
  void defer_faults() { defers_faults_ = true; }
  [[nodiscard]] bool has_fault() const { return !fault_.empty(); }
  void check_claims() const;

  // Makes the tensors of each quantised matrix of a safetensors file into one, which has the name
  // and the shape of the matrix before it was quantised. It comes before any change of names.
  void join_quantized(const std::optional<Quantization>& quantization);

  // These change the names that claims use. Messages keep those of the file.
  void strip_prefix(std::string_view prefix);
  void rename(std::string_view from, std::string_view to);  // `from` may be any part of a name.
  // If any names contain `marker`, strips each of those up to the marker's end, and drops all other
  // tensors except those with the prefix `kept`.
  void keep_below(std::string_view marker, std::string_view kept);

  // These let tensors go unused.
  void skip_prefix(std::string_view prefix);
  void skip_suffix(std::string_view suffix);

  [[nodiscard]] const StoredTensor* find(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }
  [[nodiscard]] bool is_joined(std::string_view name) const;

  // The last axis gives the columns, and the others together the rows. Axes of length 1 do not
  // count. A tensor of one axis, or with `is_vector`, is one row of floats.
  Placement claim(const std::string& name, const std::vector<int64_t>& shape,
                  bool is_vector = false);
  // Claims `count` matrices of MXFP4 that are stored as the bytes NAME_blocks and NAME_scales.
  Placement claim_mxfp4(const std::string& name, int64_t count, int64_t rows, int64_t columns);

  // Claims `count` int64 values, as a vector whose floats are only their bytes.
  Placement claim_integers(const std::string& name, int64_t count);

  // Throws for a tensor that nothing has claimed or skipped. `model` is a phrase like "a gpt2
  // model".
  void refuse_unclaimed(std::string_view model) const;

 private:
  struct Listed {
    size_t file;
    const StoredTensor* tensor;
    bool claimed = false;
    std::optional<Companions> companions = std::nullopt;
  };

  void add(std::string name, const Listed& listed);
  // `change` edits a name, and returns false to drop its tensor.
  void change_names(const auto& change);
  const Listed* take(const std::string& name, const std::vector<int64_t>& shape);
  // Removes the first of these tensors that there is.
  FileTensor extract(std::initializer_list<std::string> names);
  void pack(Placement& place, FileTensor codes, const Companions& companions,
            const std::vector<int64_t>& shape);
  void report(const std::string& fault);

  std::span<const TensorList> files_;
  std::string config_name_;
  std::map<std::string, Listed, std::less<>> tensors_;
  Quantization quantization_;
  bool defers_faults_ = false;
  std::string fault_;  // Only the first fault is kept.
};

}  // namespace tandem
