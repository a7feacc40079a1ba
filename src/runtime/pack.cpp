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

void Pack::upload(void* device, std::span<const std::byte> host) const {
  auto error = abi_struct<tandem_error>();
  check(api_.upload(device, host.data(), std::ssize(host), &error), error, "copy to its device");
}

std::vector<std::byte> Pack::download(const void* device, int64_t bytes) const {
  std::vector<std::byte> host(bytes);
  auto error = abi_struct<tandem_error>();
  check(api_.download(host.data(), device, bytes, &error), error, "copy from its device");
  return host;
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
