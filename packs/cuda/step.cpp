#include "step.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "device_memory.h"
#include "failure.h"

namespace tandem::cuda {
namespace {

constexpr size_t kRowWords = sizeof(StepRow) / sizeof(int32_t);
constexpr size_t kFewestWords = 1 << 14;

void append_table(const tandem_step& step, int sequence, int end, std::vector<int32_t>& words) {
  for (int index = 0; index * TANDEM_PAGE_POSITIONS < end; ++index) {
    words.push_back(step.page_tables[sequence][index]);
    for (int64_t lane = 0; lane < step.lanes; ++lane) {
      words.push_back(step.lane_tables[sequence][index * step.lanes + lane]);
    }
  }
}

}  // namespace

StepArrays::StepArrays(cudaStream_t stream)
    : stream_(stream), step_(static_cast<Step*>(allocate_on_device(sizeof(Step)))) {}

void StepArrays::make_room() {
  if (device_words_ != nullptr && words_.size() <= capacity_) return;
  if (device_words_ != nullptr) TANDEM_CHECKED(cudaFree, std::exchange(device_words_, nullptr));
  capacity_ = std::max(kFewestWords, 2 * words_.size());
  device_words_ = static_cast<int32_t*>(allocate_on_device(capacity_ * sizeof(int32_t)));
}

void StepArrays::begin(const tandem_step& step) {
  const size_t outputs_at = step.rows * kRowWords;
  words_.resize(outputs_at);
  words_.insert(words_.end(), step.outputs, step.outputs + step.output_rows);
  const size_t tables_at = words_.size();
  for (int sequence = 0; sequence < step.sequences; ++sequence) {
    const int first = step.first_rows[sequence];
    const int end = step.first_rows[sequence + 1];
    StepRow row{0, 0, static_cast<int32_t>(words_.size() - tables_at), step.positions[first],
                step.positions[end - 1] + 1};
    for (int index = first; index < end; ++index) {
      row.token = step.tokens[index];
      row.position = step.positions[index];
      std::memcpy(&words_[index * kRowWords], &row, sizeof row);
    }
    if (step.pages != nullptr) append_table(step, sequence, row.end_position, words_);
  }
  make_room();
  header_ = {step.rows,
             step.output_rows,
             step.lanes + 1,
             reinterpret_cast<const StepRow*>(device_words_),
             device_words_ + outputs_at,
             device_words_ + tables_at,
             static_cast<char*>(step.pages),
             step.page_bytes};
  TANDEM_CHECKED(cudaMemcpyAsync, step_, &header_, sizeof header_, cudaMemcpyHostToDevice, stream_);
  if (words_.empty()) return;
  TANDEM_CHECKED(cudaMemcpyAsync, device_words_, words_.data(), words_.size() * sizeof(int32_t),
                 cudaMemcpyHostToDevice, stream_);
}

}  // namespace tandem::cuda
