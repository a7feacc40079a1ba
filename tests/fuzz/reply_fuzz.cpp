// Reads the input as what another server sends: a worker's stream or lists, or a gateway's headers.

#include "api/ollama/models.h"
#include "fuzz/request_checks.h"
#include "gateway/backends/json_scan.h"
#include "gateway/relay/chat_chunks.h"
#include "gateway/relay/resume_log.h"
#include "gateway/relay/usage_reader.h"
#include "tracing/span.h"

namespace {

using namespace tandem;
using namespace tandem::fuzz;

// Returns what the client gets, or nothing if the worker broke the protocol.
std::optional<std::string> relay(std::string_view stream, size_t piece) {
  gateway::ResumeLog log;
  log.begin_attempt(true);
  serving::Outcome outcome;
  std::string sent;
  try {
    for (size_t at = 0; at < stream.size(); at += piece) {
      log.pass(stream.substr(at, piece), sent,
               [&](std::string_view event) { gateway::read_outcome(event, outcome); });
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  require(outcome.prompt_tokens >= 0 && outcome.output_tokens >= 0 && outcome.cached_tokens >= 0);
  return sent;
}

void read_chunks(std::string_view stream) {
  gateway::ChatChunkReader reader;
  api::ChatProgress progress;
  try {
    for (const std::string_view json : http::data_lines(stream))
      require(utf8::find_invalid(reader.read(json, progress).text) == std::string_view::npos);
  } catch (const http::StatusError& error) {
    require_json_object(serving::error_json(error));
  }
}

void read_lists(std::string_view body) {
  static_cast<void>(gateway::read_cached_prefixes(body));
  std::string entries;
  for (const gateway::ListedModel& model : gateway::read_model_list(body))
    entries += (entries.empty() ? "" : ",") + model.json;
  attempt([&] { return api::ollama::Catalog(R"({"data":[)" + entries + "]}", false).tags(false); },
          require_json_object);
}

void read_headers(std::string_view value) {
  if (const auto span = tracing::SpanContext::parse(value))
    require(span->span != 0 && value.substr(3, 32) == span->trace_id());
  http::Request request;
  request.headers = {{"X-Tandem-Share", std::string(value)}};
  if (const auto share = serving::forwarded_share(request))
    require(share->priority >= 1 && share->priority <= Share::kMostPriority);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  require(relay(input, size) == relay(input, 3));
  read_chunks(input);
  read_lists(input);
  read_headers(input);
  return 0;
}
