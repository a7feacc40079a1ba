#include "train/head_loss.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/portable_math.h"
#include "train/derivatives.h"

namespace tandem::train {
namespace {

// A chunk has enough rows to amortise reading the head, and few enough to bound a thread's logits.
constexpr int64_t kMostChunkRows = 288;
constexpr int64_t kFewestChunkRows = 48;
constexpr int64_t kChunkLogits = int64_t{1} << 22;

struct Teacher {
  std::span<const float> probabilities;
  size_t likeliest;
  double negated_entropy;
};

class HeadLoss {
 public:
  HeadLoss(const TrainableDraft& draft, const Compute& compute, const TrainingBatchPlan& plan,
           std::span<const Variable> hidden, Loss loss)
      : draft_(draft), compute_(compute), plan_(plan), hidden_(hidden), loss_(loss) {}

  // `chunk` holds indices of predictions, ordered by their teacher rows.
  void run(int thread, std::span<const int> chunk, std::span<PredictionLoss> losses) const {
    std::vector<int> teachers;
    for (const int index : chunk) teachers.push_back(plan_.predictions[index].teacher_row);
    teachers.erase(std::ranges::unique(teachers).begin(), teachers.end());

    const Matrix& head = draft_.head_rows();
    const auto count = std::ssize(chunk);
    const Matrix states = gather(chunk, teachers);
    const Matrix logits(states.rows(), head.rows());
    compute_.multiply_here(thread, states.view(), head.view().transposed(), logits.view(),
                           Into::replace);
    for (int64_t row = 0, next = 0; next < std::ssize(teachers); ++next) {
      const Teacher teacher = read_teacher(logits[count + next]);
      for (; row < count && plan_.predictions[chunk[row]].teacher_row == teachers[next]; ++row) {
        const size_t right =
            plan_.is_judged_by_text ? index_after(teachers[next]) : teacher.likeliest;
        losses[chunk[row]] = compare(logits[row], teacher, right);
      }
    }

    if (!hidden_.back().gradient) return;
    compute_.multiply_here(thread, logits.view().some_rows(0, count), head.view(),
                           states.view().some_rows(0, count), Into::replace);
    for (int64_t row = 0; row < count; ++row) {
      const Prediction& prediction = plan_.predictions[chunk[row]];
      add_scaled(hidden_[prediction.pass].gradient->sum()[prediction.output], states[row]);
    }
  }

 private:
  // Gathers the draft's rows, and then the teachers'.
  [[nodiscard]] Matrix gather(std::span<const int> chunk, std::span<const int> teachers) const {
    Matrix states(std::ssize(chunk) + std::ssize(teachers), draft_.head_rows().width());
    int64_t row = 0;
    for (const int index : chunk) {
      const Prediction& prediction = plan_.predictions[index];
      std::ranges::copy(hidden_[prediction.pass].value[prediction.output], states[row++].begin());
    }
    const std::span<const float> gain = draft_.teacher_gain();
    for (const int teacher : teachers) {
      const std::span<const float> last = plan_.batch->verifier_last_hidden_states[teacher];
      const float inverse = inverse_rms(last, draft_.config().layers.norm.epsilon);
      const std::span<float> out = states[row++];
      for (size_t i = 0; i < out.size(); ++i) out[i] = last[i] * inverse * gain[i];
    }
    return states;
  }

  [[nodiscard]] Teacher read_teacher(std::span<float> values) const {
    if (const float cap = draft_.teacher_cap(); cap > 0) {
      for (float& value : values) {
        const float decay = portable::exp_below_zero(-2 * std::abs(value) / cap);
        value = std::copysign(cap * (1 - decay) / (1 + decay), value);
      }
    }
    static thread_local std::vector<float> logits;
    logits.assign(values.begin(), values.end());
    const Compute::Softmax softmax = compute_.softmax(values);
    // Logits that are not finite have no maximum. They show up in the loss.
    const auto largest = std::find(logits.begin(), logits.end() - 1, softmax.largest);
    return {values, static_cast<size_t>(largest - logits.begin()),
            dot(values, logits) - softmax.log_normalizer()};
  }

  // Returns the place in the draft's vocabulary of the token after a row, or else its size.
  [[nodiscard]] size_t index_after(int row) const {
    const std::span<const TokenId> vocabulary = draft_.vocabulary();
    if (row + 1 == plan_.batch->rows()) return vocabulary.size();
    return std::ranges::find(vocabulary, plan_.batch->input_ids[row + 1]) - vocabulary.begin();
  }

  // Replaces the logits with the gradient of the loss.
  [[nodiscard]] PredictionLoss compare(std::span<float> logits, const Teacher& teacher,
                                       size_t right) const {
    const auto of_right = right < logits.size() ? std::optional(logits[right]) : std::nullopt;
    const float chosen = logits[teacher.likeliest];
    const double agreement =
        loss_ == Loss::ce ? chosen : dot(teacher.probabilities, logits) - teacher.negated_entropy;
    const Compute::Softmax softmax = compute_.softmax(logits);
    if (loss_ == Loss::ce) {
      logits[teacher.likeliest] -= 1;
    } else {
      add_scaled(logits, teacher.probabilities, -1);
    }
    return {softmax.log_normalizer() - agreement, of_right == softmax.largest};
  }

  const TrainableDraft& draft_;
  const Compute& compute_;
  const TrainingBatchPlan& plan_;
  std::span<const Variable> hidden_;
  Loss loss_;
};

}  // namespace

std::vector<PredictionLoss> compute_losses(const TrainableDraft& draft, const Compute& compute,
                                           const TrainingBatchPlan& plan,
                                           std::span<const Variable> hidden, Loss loss) {
  std::vector<int> order(plan.predictions.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(
      order, {}, [&](int index) { return std::pair(plan.predictions[index].teacher_row, index); });
  for (const Variable& variable : hidden) {
    // This allocates it before the threads would race to.
    if (variable.gradient) variable.gradient->sum();
  }
  const int64_t size =
      std::clamp(kChunkLogits / draft.head_rows().rows(), kFewestChunkRows, kMostChunkRows);
  const auto total = std::ssize(order);
  std::vector<PredictionLoss> losses(total);
  const HeadLoss head_loss(draft, compute, plan, hidden, loss);
  compute.device().pool->for_each(round_up(total, size) / size, [&](int64_t chunk, int thread) {
    const auto rest = std::span(order).subspan(chunk * size);
    head_loss.run(thread, rest.first(std::min<size_t>(size, rest.size())), losses);
  });
  return losses;
}

}  // namespace tandem::train
