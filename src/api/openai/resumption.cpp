#include "api/openai/resumption.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <ctime>

#include "api/limits.h"
#include "engine/sampling/settings.h"

namespace tandem::api::openai {
namespace {

// The version must change when a stream's events do, as well as when the ticket does.
constexpr int kVersion = 1;

// Takes a number and its dash from the front of `text`.
template <class Number>
bool take_number(std::string_view& text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  if (error != std::errc() || !text.starts_with('-')) return false;
  text.remove_prefix(1);
  return true;
}

Digest extend(const Digest& before, const GenerationRequest& request, int context_length) {
  const Sampling& sampling = request.sampling;
  std::string settings;
  for_each_sampling_setting(
      [&](const auto& setting) { settings += fmt::format("{} ", sampling.*setting.value); });
  const int64_t tokens_left = context_length - std::ssize(request.prompt);
  settings += fmt::format("{} {} {} {} [{}]", sampling.seed, sampling.choice, request.min_tokens,
                          std::min(request.max_tokens.value_or(tokens_left), tokens_left),
                          fmt::join(request.end_tokens, " "));
  for (const auto& [token, bias] : sampling.logit_bias)
    settings += fmt::format(" {}:{}", token, bias);
  if (request.constraint) settings += request.constraint->source;
  for (const vision::PromptImage& image : request.images) settings += to_hex(image.digest());
  return sha256({bytes_of(before), bytes_of(settings += '\n'), bytes_of(request.prompt)});
}

}  // namespace

std::optional<Resumption> Resumption::read(const Field& field) {
  if (!field.is_set()) return std::nullopt;
  Fields fields(field);
  Resumption resumption;
  resumption.created_ = std::time(nullptr);
  const Field ticket = fields["ticket"];
  if (!ticket.is_set()) return resumption;

  std::string_view text = *ticket.string();
  resumption.ticket_ = text;
  int version = 0;
  if (!take_number(text, version) || version != kVersion ||
      !take_number(text, resumption.created_) || !take_number(text, resumption.seed_)) {
    fail<ResumeConflict>("This server cannot read the stream's ticket. Try another worker.");
  }
  for (const Field& item : fields["answers"].items(limits::kAnswers)) {
    Fields answer(item);
    Sent sent{.events = answer["events"].integer(0).value_or(0),
              .tokens = answer["tokens"].token_ids()};
    if (sent.events < std::ssize(sent.tokens))
      answer["events"].expect("at least one for each token");
    resumption.sent_.push_back(std::move(sent));
  }
  return resumption;
}

std::vector<GenerationRequest> Resumption::requests(GenerationSpec& spec,
                                                    const ServedModel& model) {
  if (ticket_.empty()) seed_ = spec.drawn_seed;
  spec.drawn_seed = seed_;
  std::vector<GenerationRequest> requests = spec.requests(model);
  Digest digest = model.fingerprint;
  for (const GenerationRequest& request : requests) {
    digest = extend(digest, request, model.context_length);
  }
  const std::string own = fmt::format("{}-{}-{}-{:.32}", kVersion, created_, seed_, to_hex(digest));
  if ((!ticket_.empty() && ticket_ != own) || sent_.size() > requests.size()) {
    fail<ResumeConflict>(
        "This server would not give the answer that the stream began. Its model, formats, "
        "template, context or defaults differ. Try another worker.");
  }
  ticket_ = own;
  sent_.resize(requests.size());
  for (size_t index = 0; index < requests.size(); ++index) {
    requests[index].resumed = std::move(sent_[index].tokens);
    // The prompt's scores were sent in the first event.
    if (sent_[index].events > 0) requests[index].score_prompt = false;
  }
  return requests;
}

bool Resumption::has_sent() const {
  return std::ranges::any_of(sent_, [](const Sent& sent) { return sent.events > 0; });
}

std::string Resumption::opening() const { return fmt::format("{}{}\n\n", kTicketPrefix, ticket_); }

std::optional<std::string> Resumption::mark(int index, const ChoiceDelta& delta) {
  if (sent_[index].events > 0) {
    --sent_[index].events;
    return std::nullopt;
  }
  std::string line = fmt::format("id: {}", index);
  for (const PlacedToken& placed : delta.tokens) line += fmt::format(" {}", placed.token.id);
  return line + '\n';
}

}  // namespace tandem::api::openai
