#pragma once

#include <optional>
#include <string>

#include "cli/command.h"
#include "history/history.h"

namespace tandem::cli {

// The flags that say where responses are stored.
class HistoryFlags {
 public:
  void declare(Flags& flags);
  // Adds the flags of SGLang's gateway, which are another way to write --history.
  void declare_smg(Flags& flags);

  // Throws for a value that is wrong.
  [[nodiscard]] history::Options options() const;

 private:
  void read_backend(history::Options& options) const;
  void read_oracle(history::Options& options) const;

  std::optional<std::string> address_;
  std::optional<std::string> size_;
  std::optional<double> expiry_days_;

  std::optional<std::string> backend_;
  std::optional<std::string> postgres_url_;
  std::optional<std::string> oracle_descriptor_;
  std::optional<std::string> oracle_alias_;
  std::optional<std::string> oracle_wallet_;
  std::optional<std::string> oracle_user_;
  std::optional<std::string> oracle_password_;
  bool oracle_external_auth_ = false;
  std::optional<int64_t> pool_size_;
  std::optional<int64_t> least_pool_size_;
  std::optional<int64_t> pool_timeout_;
};

}  // namespace tandem::cli
