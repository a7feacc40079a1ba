#include "train/ranks.h"

#include <exception>

#include "base/environment.h"
#include "base/error.h"
#include "runtime/split/launcher.h"

namespace tandem::train {

Ranks::Ranks() = default;

Ranks::Ranks(const TandemRanks& module) : module_(std::make_unique<TandemRanks>(module)) {}

Ranks Ranks::of_launcher() {
  if (find_launch()) return Ranks(join_launcher());
  if (environment("PMI_SIZE").value_or("1") != "1")
    fail("this was started by another MPI than Open MPI. Use Open MPI's mpirun.");
  return {};
}

Ranks::~Ranks() {
  if (module_ && std::uncaught_exceptions() == 0) module_->leave();
}

int Ranks::rank() const { return module_ ? module_->rank : 0; }

int Ranks::size() const { return module_ ? module_->size : 1; }

void Ranks::sum(std::span<float> values) const {
  if (module_) module_->sum_floats(values.data(), std::ssize(values));
}

void Ranks::sum(std::span<double> values) const {
  if (module_) module_->sum_doubles(values.data(), std::ssize(values));
}

void Ranks::sum_at(std::span<float> values, int root) const {
  if (module_) module_->sum_at(values.data(), std::ssize(values), root);
}

void Ranks::broadcast(std::span<float> values, int root) const {
  if (module_) module_->broadcast(values.data(), std::ssize(values), root);
}

}  // namespace tandem::train
