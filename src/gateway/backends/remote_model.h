#pragma once

#include <memory>
#include <string>
#include <vector>

#include "api/served_model.h"
#include "rpc/scheduler.h"

namespace tandem::gateway {

// A gRPC worker's model, with all that the gateway needs to read requests and write replies. It is
// immutable.
struct RemoteModel {
  api::ServedModel served;
  rpc::wire::GetModelInfoResponse info;

  // A fault in what the worker said is an Error.
  RemoteModel(rpc::wire::GetModelInfoResponse said, std::shared_ptr<const Tokenizer> tokenizer);

  // Tells whether the worker is tandem, and so knows the protocol's fields from 1000 on.
  [[nodiscard]] bool is_tandem() const { return info.has_text(); }
};

// Joins and checks the messages of GetTokenizer. Returns the archive.
std::string join_tokenizer_chunks(const std::vector<std::string>& messages);

}  // namespace tandem::gateway
