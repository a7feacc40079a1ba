#include "vision/image_encoder.h"

#include <algorithm>
#include <chrono>

#include "base/byte_size.h"
#include "base/error.h"
#include "base/log.h"
#include "media/image_decoding.h"

namespace tandem::vision {
namespace {

// It is no std::exception, since it is no failure.
struct Unwanted {};

Device in_background(Device device) {
  device.yields = true;
  device.ranks = nullptr;     // The first rank has the whole tower.
  device.profiler = nullptr;  // It follows the engine's steps.
  return device;
}

}  // namespace

ImageEncoder::ImageEncoder(std::shared_ptr<const TowerCheckpoint> tower, ModelOptions options,
                           Device device, bool eager, std::function<void()> on_done)
    : tower_(std::move(tower)),
      options_(std::move(options)),
      device_(in_background(std::move(device))),
      eager_(eager),
      on_done_(std::move(on_done)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

std::shared_ptr<const Encoding> ImageEncoder::request(const Digest& key, const PromptImage& image,
                                                      const ImageLayout& layout, int first_token) {
  const auto serves = [&](const Entry& entry) {
    return entry.encoding->key == key && entry.encoding->first_token <= first_token;
  };
  const std::lock_guard lock(mutex_);
  if (const auto kept = std::ranges::find_if(kept_, serves); kept != kept_.end()) {
    kept_.splice(kept_.end(), kept_, kept);
    on_done_();
    return kept->encoding;
  }
  if (const auto begun = std::ranges::find_if(waiting_, serves); begun != waiting_.end())
    return begun->encoding;
  const auto encoding = std::make_shared<Encoding>();
  encoding->key = key;
  encoding->first_token = first_token - first_token % layout.tile_tokens();
  waiting_.push_back({encoding, image.file, layout});
  arrived_.notify_one();
  return encoding;
}

EncoderStats ImageEncoder::stats() const {
  const std::lock_guard lock(mutex_);
  return stats_;
}

void ImageEncoder::run(const std::stop_token& stop) {
  stop_ = stop;
  for (;;) {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait(lock, stop, [this] { return !waiting_.empty(); })) return;
    const Entry& entry = waiting_.front();
    lock.unlock();
    try {
      encode(entry);
      finish(/*is_kept=*/true);
    } catch (const Unwanted&) {
      continue;
    } catch (const std::exception& error) {
      Encoding& encoding = *entry.encoding;
      encoding.image_at_fault = dynamic_cast<const RequestError*>(&error) != nullptr;
      if (!encoding.image_at_fault) log::warn("an image was not encoded: {}", error.what());
      encoding.error =
          encoding.image_at_fault
              ? error.what()
              : "The model's vision tower failed, and the server's log says why. Restart it.";
      finish(/*is_kept=*/false);
    }
  }
}

// Only request() makes a new holder, under the same lock.
void ImageEncoder::check_wanted() {
  const std::lock_guard lock(mutex_);
  if (waiting_.front().encoding.use_count() > 1 && !stop_.stop_requested()) return;
  waiting_.pop_front();
  throw Unwanted();
}

void ImageEncoder::encode(const Entry& entry) {
  check_wanted();
  const ImageLayout& layout = entry.layout;
  const std::vector<Image> tiles =
      layout.cut(decode_image(entry.file->bytes, "An image"), tower_->rules().filter);
  if (!model_) {
    const auto start = std::chrono::steady_clock::now();
    model_.emplace(*tower_, options_, device_, eager_, [this] { check_wanted(); });
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    log::info("loaded the vision tower in {:.2f} s: {}", took.count(),
              format_bytes(model_->bytes()));
  }
  std::vector<float>& values = entry.encoding->values;
  const int first_token = entry.encoding->first_token;
  values.reserve((layout.tokens() - first_token) * tower_->token_width());
  for (const Image& tile : std::span(tiles).subspan(first_token / layout.tile_tokens())) {
    check_wanted();
    model_->encode(tile, values);
    const std::lock_guard lock(mutex_);
    ++stats_.tiles;
    stats_.tower_bytes = model_->bytes();
  }
}

void ImageEncoder::finish(bool is_kept) {
  const std::lock_guard lock(mutex_);
  Entry entry = std::move(waiting_.front());
  waiting_.pop_front();
  entry.encoding->done = true;
  on_done_();
  if (!is_kept) return;
  ++stats_.images;
  entry.file.reset();
  kept_.push_back(std::move(entry));
  uint64_t bytes = 0;
  for (const Entry& each : kept_)
    bytes += bytes_of(each.encoding->values).size() + sizeof(Encoding);
  for (; bytes > kKeptBytes && kept_.size() > 1; kept_.pop_front())
    bytes -= bytes_of(kept_.front().encoding->values).size() + sizeof(Encoding);
}

}  // namespace tandem::vision
