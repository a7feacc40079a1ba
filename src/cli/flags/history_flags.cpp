#include "cli/flags/history_flags.h"

#include <cmath>

#include "base/environment.h"
#include "cli/flags/flag_values.h"

namespace tandem::cli {
namespace {

std::optional<std::string> given_or_set(const std::optional<std::string>& given,
                                        const char* variable) {
  return given ? given : environment(variable);
}

// In braces, a value may hold the characters that would end it.
std::string odbc_attribute(std::string_view name, const std::string& value) {
  if (value.find_first_of(";{}") == std::string::npos) return fmt::format("{}={};", name, value);
  std::string escaped;
  for (const char c : value) escaped.append(c == '}' ? 2 : 1, c);
  return fmt::format("{}={{{}}};", name, escaped);
}

}  // namespace

void HistoryFlags::declare(Flags& flags) {
  flags.add("--history", address_,
            "Where responses are kept: memory, sqlite:PATH, postgresql://... or odbc:DSN=NAME; by "
            "default a file in ~/.local/state/tandem",
            "URL");
  flags.add("--history-size", size_,
            "The most for each key: 1G in the default file, and 256M in memory", "SIZE");
  flags.add("--history-expiry", expiry_days_,
            "Delete responses after so long: 30 in the default file, and else -1, never", "DAYS");
}

void HistoryFlags::declare_smg(Flags& flags) {
  flags.add("--history-backend", backend_, "SGLang's way to choose the history", "KIND").choices = {
      "memory", "postgres", "oracle", "redis", "none"};
  flags.add("--postgres-db-url", postgres_url_, "For postgres; or POSTGRES_DB_URL", "URL");
  flags.add("--oracle-dsn,--oracle-connect-descriptor", oracle_descriptor_,
            "For oracle, a connect descriptor; or ATP_DSN", "TEXT");
  flags.add("--oracle-tns-alias", oracle_alias_, "Or a name in its wallet; or ATP_TNS_ALIAS",
            "NAME");
  flags.add("--oracle-wallet-path", oracle_wallet_, "That wallet; or ATP_WALLET_PATH", "PATH");
  flags.add("--oracle-user,--oracle-username", oracle_user_, "Its user; or ATP_USER", "NAME");
  flags.add("--oracle-password", oracle_password_, "The password; or ATP_PASSWORD", "TEXT");
  flags.add("--oracle-external-auth", oracle_external_auth_, "Log in with neither of those");
  const std::string unused =
      fmt::format("Changes nothing: there are up to {} connections", history::kDatabaseThreads);
  flags.add("--postgres-pool-max-size,--postgres-pool-max,--oracle-pool-max", pool_size_, unused,
            "N");
  flags.add("--oracle-pool-min", least_pool_size_, unused, "N");
  flags.add("--oracle-pool-timeout-secs", pool_timeout_, unused, "N");
}

history::Options HistoryFlags::options() const {
  constexpr double kDaySeconds = 86'400;
  constexpr double kMostDays = 36'500;
  history::Options options;
  options.address = address_;
  read_backend(options);
  if (size_) read_size("--history-size", size_, options.bytes_per_owner.emplace());
  if (expiry_days_ == -1) {
    options.response_lifetime = history::Options::kForever;
  } else if (expiry_days_) {
    if (std::isnan(*expiry_days_) || *expiry_days_ <= 0 || *expiry_days_ > kMostDays)
      fail<UsageError>("--history-expiry takes days, above 0 and up to {}, or -1.", kMostDays);
    options.response_lifetime =
        std::chrono::seconds(static_cast<int64_t>(std::ceil(*expiry_days_ * kDaySeconds)));
  }
  options.check();
  return options;
}

void HistoryFlags::read_backend(history::Options& options) const {
  if (postgres_url_ && backend_ != "postgres")
    fail<UsageError>("--postgres-db-url needs --history-backend postgres too.");
  if (backend_ != "oracle" && (oracle_descriptor_ || oracle_alias_ || oracle_wallet_ ||
                               oracle_user_ || oracle_password_ || oracle_external_auth_)) {
    fail<UsageError>("the --oracle flags need --history-backend oracle too.");
  }
  if (!backend_) return;
  if (address_) fail<UsageError>("--history and --history-backend say the same thing. Keep one.");
  if (backend_ == "memory") {
    options.address = "memory";
  } else if (backend_ == "postgres") {
    options.address = given_or_set(postgres_url_, "POSTGRES_DB_URL");
    if (!options.address) fail<UsageError>("--history-backend postgres needs --postgres-db-url.");
  } else if (backend_ == "oracle") {
    read_oracle(options);
  } else {
    fail<UsageError>(
        "--history-backend {} is not supported. Use postgres to share a history, or memory to keep "
        "nothing on disk.",
        *backend_);
  }
}

void HistoryFlags::read_oracle(history::Options& options) const {
  std::optional<std::string> source = given_or_set(oracle_descriptor_, "ATP_DSN");
  if (!source) source = given_or_set(oracle_alias_, "ATP_TNS_ALIAS");
  if (!source)
    fail<UsageError>("--history-backend oracle needs --oracle-dsn or --oracle-tns-alias.");
  options.oracle_wallet = given_or_set(oracle_wallet_, "ATP_WALLET_PATH");
  options.address = "odbc:" + odbc_attribute("DBQ", *source);
  if (oracle_external_auth_ || environment("ATP_EXTERNAL_AUTH") == "true") return;
  const std::optional<std::string> user = given_or_set(oracle_user_, "ATP_USER");
  const std::optional<std::string> password = given_or_set(oracle_password_, "ATP_PASSWORD");
  if (!user || !password) {
    fail<UsageError>(
        "--history-backend oracle needs --oracle-user and ATP_PASSWORD, or "
        "--oracle-external-auth.");
  }
  *options.address += odbc_attribute("UID", *user) + odbc_attribute("PWD", *password);
}

}  // namespace tandem::cli
