#include "runtime/pack.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace tandem {

std::string_view message_of(const tandem_error& error) {
  return {error.message, ::strnlen(error.message, sizeof error.message)};
}

Pack::Pack(const tandem_pack& table, std::shared_ptr<void> library) : library_(std::move(library)) {
  std::memcpy(&api_, &table, std::min<size_t>(table.size, sizeof api_));
}

void Pack::check(int status, const tandem_error& error, std::string_view action) const {
  if (status != TANDEM_OK) fail("the {} pack could not {}: {}.", name(), action, message_of(error));
}

PackPtr portable_pack() {
  static const PackPtr pack = std::make_shared<Pack>(*tandem_pack_get(), nullptr);
  return pack;
}

DeviceBuffer::DeviceBuffer(PackPtr pack, int64_t bytes) {
  if (bytes == 0) return;
  auto error = abi_struct<tandem_error>();
  void* data = nullptr;
  pack->check(pack->api().allocate(bytes, &data, &error), error, "allocate memory");
  data_ = {static_cast<std::byte*>(data), Release{std::move(pack), bytes}};
}

}  // namespace tandem
