#include "gateway/relay/resume_log.h"

#include <charconv>

#include "api/event_stream.h"
#include "api/limits.h"
#include "api/openai/resumption.h"
#include "json/writer.h"
#include "serving/errors.h"

namespace tandem::gateway {
namespace {

using api::openai::Resumption;

constexpr std::string_view kMarkPrefix = "id: ";

std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find_first_of("\r\n"));
}

bool is_end_mark(std::string_view event) {
  const std::string_view line = first_line(event);
  return line == "data: [DONE]" || line == "data:[DONE]";
}

bool has_data(std::string_view event) {
  return event.starts_with("data") || event.find("\ndata") != std::string_view::npos;
}

}  // namespace

std::string ResumeLog::begin_attempt(bool ask_for_ticket) {
  splitter_ = {};
  closing_.clear();
  awaits_ticket_ = ask_for_ticket;
  if (events_ == 0) ticket_.clear();
  if (!ask_for_ticket) return "";
  JsonWriter json;
  json.key(Resumption::kField).begin_object();
  if (events_ > 0) {
    json.key("ticket").string(ticket_).key("answers").begin_list();
    for (const Answer& answer : answers_) {
      json.begin_object().key("events").integer(answer.events);
      json.key("tokens").token_ids(answer.tokens).end_object();
    }
    json.end_list();
  }
  return json.end_object().take();
}

void ResumeLog::pass(std::string_view bytes, std::string& out,
                     const std::function<void(std::string_view)>& see) {
  splitter_.feed(bytes, [&](std::string_view event) {
    if (has_end_mark_) return;
    pass_event(event, out);
    see(event);
  });
  if (splitter_.pending_bytes() > kMostEventBytes) fail("it sent an event of over 256 MiB");
}

void ResumeLog::pass_event(std::string_view event, std::string& out) {
  // If the worker is itself a gateway, it may start afresh with another ticket.
  if ((awaits_ticket_ || !ticket_.empty()) && event.starts_with(Resumption::kTicketPrefix)) {
    const std::string_view ticket = first_line(event).substr(Resumption::kTicketPrefix.size());
    if (events_ > 0 && ticket != ticket_) fail("it began another answer");
    ticket_ = ticket;
    awaits_ticket_ = false;
  } else if (event.starts_with(api::kProgressStart)) {
    out += event;  // It is no part of the answer, so another worker may send it again.
  } else if (ticket_.empty()) {
    out += event;
    if (has_data(event)) ++events_;
    has_end_mark_ = is_end_mark(event);
  } else if (has_data(event)) {
    pass_ticketed(event, out);
  }
}

void ResumeLog::pass_ticketed(std::string_view event, std::string& out) {
  constexpr std::string_view kData = "data: ";
  if (event.starts_with(R"(data: {"error")")) {
    const std::string_view error = first_line(event).substr(kData.size());
    // The request's own fault would come again on any worker, so it ends the stream as it is.
    if (serving::read_stream_error(error).status >= 500)
      fail("it reported {}", printable(error, 400));
  }
  if (awaits_ticket_) fail("it began another answer");
  if (event.starts_with(kMarkPrefix)) {
    const std::string_view line = first_line(event);
    record(line.substr(kMarkPrefix.size()));
    out += event.substr(line.size() + 1);
    return;
  }
  closing_ += event;
  if (closing_.size() > kMostEventBytes) fail("it sent events without marks");
  has_end_mark_ = is_end_mark(event);
  if (has_end_mark_) out += closing_;
}

// A mark is the index of an answer, and then the event's tokens.
void ResumeLog::record(std::string_view mark) {
  const auto take_number = [&] {
    uint32_t number = 0;
    const auto [end, error] = std::from_chars(mark.data(), mark.data() + mark.size(), number);
    if (error != std::errc()) fail("it sent a malformed mark");
    mark.remove_prefix(std::min<size_t>(end - mark.data() + 1, mark.size()));
    return number;
  };
  const size_t index = take_number();
  if (index >= api::limits::kAnswers) fail("it sent a malformed mark");
  std::vector<TokenId> tokens;
  while (!mark.empty()) tokens.push_back(static_cast<TokenId>(take_number()));
  if (index >= answers_.size()) answers_.resize(index + 1);
  Answer& answer = answers_[index];
  answer.tokens.insert(answer.tokens.end(), tokens.begin(), tokens.end());
  ++answer.events;
  tokens_ += std::ssize(tokens);
  ++events_;
}

}  // namespace tandem::gateway
