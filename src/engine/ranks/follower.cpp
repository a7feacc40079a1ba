#include "engine/ranks/follower.h"

#include <algorithm>
#include <thread>

#include "engine/planned_model.h"
#include "engine/ranks/messages.h"
#include "models/fingerprint.h"

namespace tandem::ranks {
namespace {

// This has a thread of its own, so that the disk cache and page transfers do not wait for steps.
void serve_pages(Ranks& ranks, std::span<std::byte> pages) {
  const auto transfer = [&](const Ranks::Transfer& one, Ranks::Wait wait = Ranks::Wait::prompt) {
    ranks.transfer(Ranks::Channel::pages, {&one, 1}, wait);
  };
  for (;;) {
    PageCommand command;
    transfer(Ranks::Transfer::from(0, std::as_writable_bytes(std::span(&command, 1))),
             Ranks::Wait::patient);
    const std::span<std::byte> bytes = pages.subspan(command.offset, command.bytes);
    using enum PageCommand::Kind;
    if (command.kind == read) transfer(Ranks::Transfer::to(0, bytes));
    if (command.kind == write) transfer(Ranks::Transfer::from(0, bytes));
    if (command.kind == copy)
      std::ranges::copy(pages.subspan(command.source, command.bytes), bytes.begin());
    if (command.kind == fill) std::ranges::fill(bytes, static_cast<std::byte>(command.source));
    transfer(Ranks::Transfer::to(0, std::array<std::byte, 1>{}));
    if (command.kind == stop) return;
  }
}

std::unique_ptr<Model> load_share(const Checkpoint& checkpoint, Setup setup, const Device& device,
                                  uint64_t memory_budget) {
  Ranks& ranks = *device.ranks;
  Message report;
  report.put(Report{fingerprint(checkpoint, setup.model, device), memory_budget});
  report.send(ranks, Ranks::Channel::steps);
  setup.model.sharding = Sharding::among_ranks(ranks.rank(), ranks.size());
  return load_planned_model(checkpoint, setup.model, device, setup.eager, setup.offers_states);
}

}  // namespace

void follow(const std::function<std::unique_ptr<Checkpoint>()>& open, const Device& device,
            uint64_t memory_budget) {
  Ranks& ranks = *device.ranks;
  const auto next_message = [&] { return Message::receive(ranks, 0, Ranks::Channel::steps); };
  std::unique_ptr<Model> model;
  DeviceBuffer pages;
  std::jthread page_server;
  try {
    Setup setup = Setup::read(next_message());
    model = load_share(*open(), std::move(setup), device, memory_budget);
    const auto pool = next_message().take<PoolSize>();
    pages = DeviceBuffer(device.packs.front(), pool.page_bytes * pool.pages);
    page_server = std::jthread([&] { serve_pages(ranks, pages.bytes()); });
    Message().send(ranks, Ranks::Channel::steps);

    Batch batch(pages.bytes(), pool.page_bytes);
    for (Message message = next_message(); !message.empty(); message = next_message()) {
      const ReceivedStep step(message, batch);
      model->forward(batch, step.output());
    }
  } catch (const std::exception& error) {
    ranks.abort(error.what());
  }
  ranks.finish();
}

}  // namespace tandem::ranks
