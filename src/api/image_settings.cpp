#include "api/image_settings.h"

#include "media/image_decoding.h"

namespace tandem::api {

void ImageChecker::check(const vision::ImageFile& file, std::string_view salt,
                         std::string_view name) {
  constexpr size_t kRemembered = 16'384;
  const Digest key = sha256({bytes_of(file.digest), bytes_of(salt)});
  std::unique_lock lock(mutex_);
  if (sound_.contains(key)) return;
  lock.unlock();
  ++decoded_;
  static_cast<void>(decode_image(file.bytes, name));
  lock.lock();
  if (sound_.insert(key).second) order_.push_back(key);
  for (; order_.size() > kRemembered; order_.pop_front()) sound_.erase(order_.front());
}

}  // namespace tandem::api
