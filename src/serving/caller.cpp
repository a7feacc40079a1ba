#include "serving/caller.h"

#include "api/openai.h"
#include "api/warnings.h"
#include "history/history.h"

namespace tandem::serving {

api::RelayedError as_relayed(const std::exception& error) {
  namespace openai = api::openai;
  if (const auto* relayed = dynamic_cast<const api::RelayedError*>(&error)) return *relayed;
  if (const auto* refusal = dynamic_cast<const http::StatusError*>(&error)) {
    return {refusal->status, openai::make_error(refusal->status, refusal->code, error.what()).body,
            refusal->retry_seconds};
  }
  if (dynamic_cast<const history::Unavailable*>(&error) != nullptr) {
    // The cause names the database's address, which is not for clients.
    api::warn_rarely(fmt::format("the history is unavailable: {}", error.what()));
    return as_relayed(http::StatusError(503, "history_unavailable",
                                        "The history's database is unavailable. Try again shortly.",
                                        2));
  }
  const auto* busy = dynamic_cast<const BusyError*>(&error);
  const openai::ErrorResponse response = openai::describe_error(error);
  return {response.status, response.body, busy != nullptr ? std::max(busy->retry_seconds(), 1) : 0};
}

}  // namespace tandem::serving
