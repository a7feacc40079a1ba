#include "engine/ranks/messages.h"

#include <algorithm>

#include "base/error.h"
#include "base/version.h"

namespace tandem::ranks {

Message Message::receive(Ranks& ranks, int from, Ranks::Channel channel) {
  const auto fill = [&](std::span<std::byte> bytes, Ranks::Wait wait) {
    ranks.transfer(channel, std::array{Ranks::Transfer::from(from, bytes)}, wait);
  };
  uint64_t size = 0;
  fill(std::as_writable_bytes(std::span(&size, 1)), Ranks::Wait::patient);
  Message message;
  message.bytes_.resize(size);
  fill(message.bytes_, Ranks::Wait::prompt);
  return message;
}

void Message::send(Ranks& ranks, Ranks::Channel channel) const {
  const uint64_t size = bytes_.size();
  std::vector<Ranks::Transfer> transfers;
  for (int rank = 0; rank < ranks.size(); ++rank) {
    if ((rank == 0) == ranks.leads()) continue;
    transfers.push_back(Ranks::Transfer::to(rank, std::as_bytes(std::span(&size, 1))));
    transfers.push_back(Ranks::Transfer::to(rank, bytes_));
  }
  // Only a step is large enough to wait for its receiver, which is then ready for it.
  ranks.transfer(channel, transfers, Ranks::Wait::prompt);
}

void Message::append(std::span<const std::byte> bytes) {
  const size_t size = bytes_.size();
  bytes_.resize(size + bytes.size());
  std::ranges::copy(bytes, bytes_.data() + size);
}

void Message::extract(std::span<std::byte> out) {
  if (out.size() > bytes_.size() - taken_)
    fail("another rank's message is cut short. Run the same build on every machine.");
  std::copy_n(bytes_.data() + taken_, out.size(), out.data());
  taken_ += out.size();
}

Message Setup::write() const {
  Message message;
  message.put_list<char>(std::string_view(version()));
  message.put(model.weights ? static_cast<int>(*model.weights) : -1);
  message.put(model.kv ? static_cast<int>(*model.kv) : -1);
  message.put_list<int>(model.taps);
  message.put(model.context);
  message.put(model.takes_images);
  message.put(eager);
  message.put(offers_states);
  return message;
}

Setup Setup::read(Message message) {
  const std::vector<char> letters = message.take_list<char>();
  if (const std::string_view other(letters.data(), letters.size()); other != version()) {
    fail("this is tandem {}, and rank 0 is {}. Run the same release on every machine.", version(),
         printable(other));
  }
  Setup setup;
  if (const int format = message.take<int>(); format >= 0)
    setup.model.weights = static_cast<WeightFormat>(format);
  if (const int type = message.take<int>(); type >= 0)
    setup.model.kv = static_cast<tandem_type>(type);
  setup.model.taps = message.take_list<int>();
  setup.model.context = message.take<int>();
  setup.model.takes_images = message.take<bool>();
  setup.eager = message.take<bool>();
  setup.offers_states = message.take<bool>();
  return setup;
}

Message write_step(const Batch& batch, Capability output) {
  const tandem_step step = batch.step(1);
  const std::span outputs(step.outputs, step.output_rows);
  Message message;
  message.put(output);
  message.put(step.sequences);
  for (int sequence = 0; sequence < step.sequences; ++sequence) {
    const int first = step.first_rows[sequence];
    const int end = step.first_rows[sequence + 1];
    const size_t pages = pages_for(step.positions[end - 1] + 1);
    message.put_list<TokenId>({step.tokens + first, step.tokens + end});
    message.put(step.positions[first]);
    message.put(static_cast<int>(std::ranges::lower_bound(outputs, end) -
                                 std::ranges::lower_bound(outputs, first)));
    message.put(step.sure_ends[sequence]);
    message.put_list<int32_t>({step.page_tables[sequence], pages});
    message.put_list<int32_t>({step.lane_tables[sequence], pages * step.lanes});
    message.put_list<int32_t>({step.working_pages[sequence], static_cast<size_t>(step.lanes)});
  }
  for (int row = 0; row < step.rows; ++row) {
    const RowPlace place = batch.place_of(row);
    message.put(place.coordinates);
    message.put(place.segment);
    message.put_list(place.given);
  }
  return message;
}

ReceivedStep::ReceivedStep(Message message, Batch& batch) : output_(message.take<Capability>()) {
  const auto table = [&] { return std::span(tables_.emplace_back(message.take_list<int32_t>())); };
  batch.clear();
  for (auto left = message.take<int32_t>(); left > 0; --left) {
    const std::vector<TokenId> tokens = message.take_list<TokenId>();
    const auto position = message.take<int32_t>();
    const auto outputs = message.take<int>();
    const auto sure_end = message.take<int32_t>();
    const std::span pages = table();
    const std::span groups = table();
    const std::span working = table();
    batch.add(tokens, position, pages, outputs,
              {static_cast<int>(working.size()), groups.data(), working.data(), sure_end});
  }
  for (int row = 0; row < batch.rows(); ++row) {
    batch.place(row,
                {message.take<std::array<int32_t, 3>>(), message.take<std::array<int32_t, 2>>(),
                 given_.emplace_back(message.take_list<float>())});
  }
}

}  // namespace tandem::ranks
