#include "engine/ranks/leader.h"

#include "base/error.h"

namespace tandem::ranks {

Leader::Leader(Ranks& ranks, const Setup& setup) : ranks_(ranks) {
  setup.write().send(ranks_, Ranks::Channel::steps);
}

// Until they have started, the others are not listening, and mpirun has to end them.
Leader::~Leader() {  // NOLINT(bugprone-exception-escape): only a lack of memory throws.
  if (!started_) return;
  command({});
  Message().send(ranks_, Ranks::Channel::steps);
  ranks_.finish();
}

uint64_t Leader::agree(const Report& own, const std::string& name) {
  uint64_t budget = own.memory_budget;
  for (int rank = 1; rank < ranks_.size(); ++rank) {
    const auto report = Message::receive(ranks_, rank, Ranks::Channel::steps).take<Report>();
    if (report.fingerprint != own.fingerprint) {
      fail(
          "{} is not the same model on rank {} as on rank 0. Give every machine the same files and "
          "--pack.",
          name, rank);
    }
    budget = std::min(budget, report.memory_budget);
  }
  return budget;
}

void Leader::start(const PoolSize& pool) {
  Message message;
  message.put(pool);
  message.send(ranks_, Ranks::Channel::steps);
  for (int rank = 1; rank < ranks_.size(); ++rank)
    Message::receive(ranks_, rank, Ranks::Channel::steps);
  started_ = true;
}

Rows Leader::forward(Model& model, const Batch& batch, Capability output) {
  model.require(output);
  Rows results;
  try {
    write_step(batch, output).send(ranks_, Ranks::Channel::steps);
    results = model.forward(batch, output);
  } catch (const std::exception& error) {
    ranks_.abort(error.what());
  }
  return results;
}

void Leader::read(int64_t offset, std::span<std::byte> all) {
  command({PageCommand::Kind::read, offset, std::ssize(all) / count()}, {}, all);
}

void Leader::write(int64_t offset, std::span<const std::byte> all) {
  command({PageCommand::Kind::write, offset, std::ssize(all) / count()}, all);
}

void Leader::copy(int64_t to, int64_t from, int64_t bytes) {
  command({PageCommand::Kind::copy, to, bytes, from});
}

void Leader::fill(int64_t offset, int64_t bytes, std::byte value) {
  command({PageCommand::Kind::fill, offset, bytes, std::to_integer<int64_t>(value)});
}

// It waits for the answers, so no later step can get ahead of the command.
void Leader::command(const PageCommand& command, std::span<const std::byte> sent,
                     std::span<std::byte> received) {
  const auto share = [&](auto all, int rank) {
    return all.subspan(all.size() / count() * (rank - 1), all.size() / count());
  };
  std::vector<std::byte> answers(count());
  std::vector<Ranks::Transfer> transfers;
  for (int rank = 1; rank < ranks_.size(); ++rank) {
    transfers.push_back(Ranks::Transfer::to(rank, std::as_bytes(std::span(&command, 1))));
    transfers.push_back(Ranks::Transfer::to(rank, share(sent, rank)));
    transfers.push_back(Ranks::Transfer::from(rank, share(received, rank)));
    transfers.push_back(Ranks::Transfer::from(rank, share(std::span(answers), rank)));
  }
  const std::lock_guard lock(pages_mutex_);
  ranks_.transfer(Ranks::Channel::pages, transfers, Ranks::Wait::prompt);
}

}  // namespace tandem::ranks
