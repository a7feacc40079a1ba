#include "speech/recording.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "base/error.h"
#include "base/portable_math.h"

namespace tandem::speech {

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
    : file_(std::move(file)), bins_(mel_bins) {
  Spectrogram whole(file_, bins_);
  for (std::vector<float> powers; whole.read(powers); powers.clear()) {
    loudest_ = std::max(loudest_, std::ranges::max(powers));
    samples_ = whole.samples_read();
    if (most_hours && seconds() > 3600.0 * *most_hours)
      fail<RequestError>("{} is longer than {} hours. Send it in parts.", file_.name, *most_hours);
  }
  if (samples_ == 0) fail<RequestError>("{} holds no sound. Record it again.", file_.name);
}

Recording::Recording(Recording&&) noexcept = default;
Recording::~Recording() = default;

std::optional<std::vector<float>> Recording::window(int64_t first) {
  if (!spectrogram_) spectrogram_ = std::make_unique<Spectrogram>(file_, bins_);
  powers_.erase(powers_.begin(),
                powers_.begin() + std::min((first - first_frame_) * bins_, std::ssize(powers_)));
  first_frame_ = first;
  const size_t wanted = size_t{kWindowFrames} * bins_;
  for (bool has_more = true; has_more && powers_.size() < wanted;)
    has_more = spectrogram_->read(powers_);
  const std::span<const float> powers = std::span(powers_).first(std::min(wanted, powers_.size()));
  if (is_steady(powers.first(std::min<size_t>(powers.size(), (frames() - first) * bins_))))
    return std::nullopt;

  const double floor = std::max(1e-10, 1e-8 * loudest_);
  std::vector<float> features(wanted);
  std::ranges::transform(powers, features.begin(), [&](double power) {
    return static_cast<float>(portable::log(std::max(power, floor)) / std::numbers::ln10 / 4 + 1);
  });
  return features;
}

// The model invents words for silence, hum and hiss. Speech differs from those in that some group
// of bands rises well above its usual level, for the length of a syllable.
bool Recording::is_steady(std::span<const float> powers) {
  constexpr int kGroupBands = 8;
  constexpr int kSyllableFrames = 16;
  constexpr size_t kFewestSyllables = 12;
  constexpr float kRise = 4;
  constexpr float kInaudible = 1e-7F * kGroupBands * kSyllableFrames;
  background_.resize(bins_ / kGroupBands);
  const size_t frames = powers.size() / bins_;
  bool steady = true;
  for (size_t group = 0; group < background_.size() && frames > 0; ++group) {
    std::vector<float> levels((frames + kSyllableFrames - 1) / kSyllableFrames);
    for (size_t frame = 0; frame < frames; ++frame) {
      const float* bands = &powers[frame * bins_ + group * kGroupBands];
      levels[frame / kSyllableFrames] += std::accumulate(bands, bands + kGroupBands, 0.0F);
    }
    std::ranges::sort(levels);
    if (levels.size() >= kFewestSyllables) background_[group] = levels[levels.size() / 5];
    steady &= levels.back() < kRise * (background_[group] + kInaudible);
  }
  return steady;
}

}  // namespace tandem::speech
