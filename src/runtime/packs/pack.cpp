#include "runtime/packs/pack.h"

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
  if (status == TANDEM_OK) return;
  // describe_device tests for a lost device: it may be called at any time, and has no other reason
  // to fail.
  if (api_.describe_device != nullptr) {
    auto info = abi_struct<tandem_device_info>();
    auto again = abi_struct<tandem_error>();
    lost_ = api_.describe_device(&info, &again) != TANDEM_OK;
  }
  fail("the {} pack could not {}: {}.", name(), action, message_of(error));
}

std::optional<tandem_device_info> Pack::describe_device() const {
  if (api_.describe_device == nullptr) return std::nullopt;
  auto info = abi_struct<tandem_device_info>();
  call("describe its device", api_.describe_device, &info);
  info.name[sizeof info.name - 1] = info.runtime_version[sizeof info.runtime_version - 1] = '\0';
  return info;
}

void Pack::synchronize() const {
  if (on_cpu()) return;
  call("run a step", api_.synchronize);
  lost_ = false;
}

void Pack::upload(void* device, std::span<const std::byte> host) const {
  if (!host.empty()) call("copy to its device", api_.upload, device, host.data(), std::ssize(host));
}

void Pack::download(std::span<std::byte> host, const void* device) const {
  if (host.empty()) return;
  call("copy from its device", api_.download, host.data(), device, std::ssize(host));
}

std::vector<std::byte> Pack::download(const void* device, int64_t bytes) const {
  std::vector<std::byte> host(bytes);
  download(host, device);
  return host;
}

PackPtr portable_pack() {
  static const PackPtr pack = std::make_shared<Pack>(*tandem_pack_get(), nullptr);
  return pack;
}

DeviceBuffer::DeviceBuffer(PackPtr pack, int64_t bytes) {
  const tandem_pack& api = pack->api();
  allocate({std::move(pack), api.release, bytes}, api.allocate);
}

DeviceBuffer DeviceBuffer::on_host(PackPtr pack, int64_t bytes) {
  const tandem_pack& api = pack->api();
  if (api.allocate_host == nullptr) return {portable_pack(), bytes};
  DeviceBuffer buffer;
  buffer.allocate({std::move(pack), api.release_host, bytes}, api.allocate_host);
  return buffer;
}

void DeviceBuffer::allocate(Release release, decltype(tandem_pack::allocate) function) {
  if (release.bytes == 0) return;
  void* data = nullptr;
  release.pack->call("allocate memory", function, release.bytes, &data);
  data_ = {static_cast<std::byte*>(data), std::move(release)};
}

}  // namespace tandem
