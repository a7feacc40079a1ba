#include "speech/recording.h"

#include <algorithm>
#include <numbers>

#include "base/error.h"
#include "base/portable_math.h"

namespace tandem::speech {

namespace {

// The model invents words for silence, hum and hiss. Speech differs from those in that some group
// of bands rises well above its usual level, for the length of a syllable. This returns how many
// frames at the start have no such rise.
int64_t count_steady_frames(std::span<const float> powers, size_t bins) {
  constexpr size_t kGroupBands = 8;
  constexpr float kRise = 4;
  constexpr float kInaudible = 1e-7F;
  const size_t frames = powers.size() / bins;
  // A clip of one word still needs several levels to compare.
  const size_t syllable = std::clamp<size_t>(frames / 4, 4, 16);
  const float least = kInaudible * static_cast<float>(kGroupBands * syllable);
  const auto is_steady = [&](const std::vector<float>& sorted) {
    return sorted.empty() || sorted.back() < kRise * (sorted[(sorted.size() + 1) / 5] + least);
  };
  std::vector<std::vector<float>> groups(bins / kGroupBands);
  // A sound that is cut off at either end clicks there.
  constexpr size_t kEdge = 2;
  size_t steady = kEdge;
  for (size_t end = kEdge + syllable; end + kEdge <= frames; end += syllable) {
    std::vector<float> levels(groups.size());
    for (size_t at = (end - syllable) * bins; at < end * bins; ++at)
      levels[at % bins / kGroupBands] += powers[at];
    // The zeros before a microphone starts say nothing of the room's usual level.
    if (std::ranges::max(levels) >= least) {
      for (size_t group = 0; group < groups.size(); ++group)
        groups[group].insert(std::ranges::lower_bound(groups[group], levels[group]), levels[group]);
    }
    if (std::ranges::all_of(groups, is_steady)) steady = end;
  }
  return static_cast<int64_t>(steady + syllable + kEdge > frames ? frames : steady);
}

}  // namespace

// Frames are centred on their hops, and so reach into a reflection at each end. As in transformers,
// a recording that is shorter than a window goes on in silence.
class Recording::Spectrogram {
 public:
  Spectrogram(const AudioFile& file, int bins) : reader_(file), filters_(bins) {
    fill();
    const std::vector<float> start(samples_.begin() + 1, samples_.begin() + 1 + kReach);
    samples_.insert(samples_.begin(), start.rbegin(), start.rend());
  }

  [[nodiscard]] int64_t samples_read() const { return read_; }

  // Appends the powers of a few frames. Returns false at the end.
  bool read(std::vector<float>& powers) {
    fill();
    if (end_ && frames_ >= *end_) return false;
    filters_.apply(std::span(samples_).subspan(next_).first<MelFilters::kSamplesAtOnce>(), powers);
    next_ += MelFilters::kFramesAtOnce * kHopSamples;
    frames_ += MelFilters::kFramesAtOnce;
    if (end_ && frames_ > *end_) powers.resize(powers.size() - (frames_ - *end_) * filters_.bins());
    return true;
  }

 private:
  static constexpr int kReach = kFrameSamples / 2;

  void fill() {
    while (!end_ && std::ssize(samples_) - next_ < MelFilters::kSamplesAtOnce) {
      samples_.erase(samples_.begin(), samples_.begin() + std::exchange(next_, 0));
      const auto before = std::ssize(samples_);
      const bool has_more = reader_.read(samples_);
      read_ += std::ssize(samples_) - before;
      if (!has_more) pad();
    }
  }

  void pad() {
    const int64_t length = std::max<int64_t>(read_, int64_t{kWindowFrames} * kHopSamples);
    end_ = length / kHopSamples;
    samples_.resize(samples_.size() + length - read_);
    const std::vector<float> reflection(samples_.rbegin() + 1, samples_.rbegin() + 1 + kReach);
    samples_.insert(samples_.end(), reflection.begin(), reflection.end());
    samples_.resize(samples_.size() + MelFilters::kSamplesAtOnce);
  }

  AudioReader reader_;
  MelFilters filters_;
  std::vector<float> samples_;
  int64_t next_ = 0;  // Where the next frame starts in them.
  int64_t read_ = 0;
  int64_t frames_ = 0;
  std::optional<int64_t> end_;
};

Recording::Recording(AudioFile file, int mel_bins, std::optional<int> most_hours)
    : file_(std::move(file)),
      bins_(mel_bins),
      most_hours_(most_hours),
      spectrogram_(std::make_unique<Spectrogram>(file_, bins_)) {}

bool Recording::survey_more() {
  std::vector<float> powers;
  if (!spectrogram_->read(powers)) {
    if (samples_ == 0) fail<RequestError>("{} holds no sound. Record it again.", file_.name);
    spectrogram_.reset();
    return false;
  }
  loudest_ = std::max(loudest_, std::ranges::max(powers));
  samples_ = spectrogram_->samples_read();
  if (most_hours_ && seconds() > 3600.0 * *most_hours_)
    fail<RequestError>("{} is longer than {} hours. Send it in parts.", file_.name, *most_hours_);
  return true;
}

Recording::Recording(Recording&&) noexcept = default;
Recording::~Recording() = default;

Recording::Window Recording::window(int64_t first) {
  if (!spectrogram_) spectrogram_ = std::make_unique<Spectrogram>(file_, bins_);
  powers_.erase(powers_.begin(),
                powers_.begin() + std::min((first - first_frame_) * bins_, std::ssize(powers_)));
  first_frame_ = first;
  const size_t wanted = size_t{kWindowFrames} * bins_;
  for (bool has_more = true; has_more && powers_.size() < wanted;)
    has_more = spectrogram_->read(powers_);
  const std::span<const float> powers = std::span(powers_).first(std::min(wanted, powers_.size()));
  const int64_t heard = std::min<int64_t>(kWindowFrames, frames() - first);
  const int64_t steady = count_steady_frames(powers.first(heard * bins_), bins_);
  if (steady == frames() - first) return {steady, {}};
  // The model puts its first word within a second of the window's start, wherever it is spoken.
  constexpr int kLongPause = 4 * kFramesPerSecond;
  constexpr int kLeadIn = kFramesPerSecond * 4 / 5;
  if (steady >= kLongPause) return {steady - kLeadIn, {}};

  const double floor = std::max(1e-10, 1e-8 * loudest_);
  std::vector<float> features(wanted);
  std::ranges::transform(powers, features.begin(), [&](double power) {
    return static_cast<float>(portable::log(std::max(power, floor)) / std::numbers::ln10 / 4 + 1);
  });
  return {heard, std::move(features)};
}

}  // namespace tandem::speech
