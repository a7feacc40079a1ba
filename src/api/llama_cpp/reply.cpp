#include "api/llama_cpp/reply.h"

#include <set>
#include <utility>

#include "api/event_stream.h"
#include "api/generation/choice_assembler.h"
#include "api/openai/choices_reply.h"
#include "text/jinja/json_input.h"

namespace tandem::api::llama_cpp {
namespace {

// Passes text on up to the first later line that is indented too little. A blank line goes on.
class IndentFilter {
 public:
  explicit IndentFilter(int64_t least) : least_(least) {}

  std::string push(std::string_view text) {
    std::string passed;
    for (const char byte : text) {
      if (indent_ && (byte == ' ' || byte == '\t' || byte == '\r')) {
        *indent_ += byte;
        continue;
      }
      stopped_ = indent_ && byte != '\n' && std::ssize(*indent_) < least_;
      if (stopped_) break;
      passed += std::exchange(indent_, std::nullopt).value_or("") + byte;
      if (byte == '\n' && least_ > 0) indent_.emplace();
    }
    return passed;
  }

  [[nodiscard]] std::string finish() const { return stopped_ ? "" : indent_.value_or(""); }
  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  int64_t least_;
  std::optional<std::string> indent_;  // This is set while a later line is still blank.
  bool stopped_ = false;
};

// A path such as "timings/prompt_n" becomes a key as it is.
std::string only_fields(const std::string& whole, const std::vector<std::string>& paths) {
  const jinja::Value object = jinja::parse_variables(whole, "The reply");
  JsonWriter json;
  json.begin_object();
  for (const std::string_view path : std::set(paths.begin(), paths.end())) {
    const size_t slash = path.find('/');
    const jinja::Value* value = object.dict().find(path.substr(0, slash));
    if (value != nullptr && slash != std::string_view::npos)
      value = value->is(jinja::Value::Type::dict) ? value->dict().find(path.substr(slash + 1))
                                                  : nullptr;
    if (value != nullptr) json.key(path).value(*value);
  }
  return json.end_object().take();
}

class NativeReply final : public Reply {
 public:
  NativeReply(GenerationSpec spec, ReplyForm form, const Tokenizer& tokenizer)
      : choices_(std::move(spec), tokenizer),
        form_(std::move(form)),
        indents_(form_.least_indent) {}

  std::string advance(Generation& generation) override {
    if (done()) return {};
    choices_.advance(
        generation, [&](int /*index*/, const ChoiceDelta& delta) { take(delta, generation); },
        [&](const PromptProgress& progress) {
          JsonWriter json;
          openai::write_progress(progress, json.begin_object());
          unsent_ += data_event(
              json.key("content").string("").key("stop").boolean(false).end_object().take());
        });
    if (done()) unsent_ += form_.stream ? data_event(ending()) : ending();
    return std::exchange(unsent_, {});
  }

  [[nodiscard]] bool done() const override { return choices_.done(); }
  [[nodiscard]] std::string heartbeat() const override { return std::string(kHeartbeat); }
  [[nodiscard]] std::string failure(const http::StatusError& error) const override {
    return unsent_ + stream_failure(error);
  }
  [[nodiscard]] Outcome outcome() const override { return choices_.outcome(); }

 private:
  using Clock = std::chrono::steady_clock;

  static double milliseconds(Clock::duration time) {
    return std::chrono::duration<double, std::milli>(time).count();
  }

  void take(const ChoiceDelta& delta, Generation& generation) {
    if (delta.opens) first_token_ = Clock::now();
    if (delta.opens || !stop_type_.empty()) return;
    std::string text = indents_.push(delta.text);
    for (const PlacedToken& placed : delta.tokens) tokens_.push_back(placed.token.id);
    predicted_ += std::ssize(delta.tokens);
    const bool is_late = text.find('\n') != std::string::npos && form_.most_milliseconds &&
                         milliseconds(Clock::now() - first_token_) > *form_.most_milliseconds;
    if (is_late) text.resize(text.rfind('\n') + 1);
    if (indents_.stopped() || is_late) {
      stop_type_ = "limit";
      generation.stop(0);
    } else if (delta.finish) {
      text += indents_.finish();
      stopping_word_ = delta.stop_string;
      stop_type_ = delta.finish == FinishReason::length ? "limit"
                   : stopping_word_.empty()             ? "eos"
                                                        : "word";
    }
    content_ += text;
    if (form_.stream && (!content_.empty() || !tokens_.empty()))
      unsent_ += data_event(open_event(false).end_object().take());
  }

  // Takes the text and the tokens that have not been sent.
  JsonWriter open_event(bool is_last) {
    JsonWriter json;
    json.begin_object().key("index").integer(0).key("content").string(std::exchange(content_, {}));
    if (!form_.has_tokens && !form_.stream) tokens_.clear();
    json.key("tokens").token_ids(std::exchange(tokens_, {})).key("stop").boolean(is_last);
    json.key("tokens_predicted")
        .integer(predicted_)
        .key("tokens_evaluated")
        .integer(choices_.outcome().prompt_tokens);
    return json;
  }

  std::string ending() {
    const Outcome& usage = choices_.outcome();
    JsonWriter json = open_event(true);
    json.key("model")
        .string(form_.model)
        .key("stop_type")
        .string(stop_type_)
        .key("stopping_word")
        .string(stopping_word_);
    json.key("truncated")
        .boolean(form_.is_truncated)
        .key("tokens_cached")
        .integer(usage.prompt_tokens + predicted_);
    json.key("timings").begin_object().key("cache_n").integer(usage.cached_tokens);
    write_timing("prompt", usage.prompt_tokens - usage.cached_tokens,
                 milliseconds(first_token_ - start_), json);
    write_timing("predicted", predicted_, milliseconds(Clock::now() - first_token_), json);
    const std::string whole = json.end_object().end_object().take();
    return form_.fields.empty() ? whole : only_fields(whole, form_.fields);
  }

  static void write_timing(const std::string& name, int64_t tokens, double time, JsonWriter& json) {
    const auto count = static_cast<double>(tokens);
    json.key(name + "_n").integer(tokens).key(name + "_ms").number(time);
    json.key(name + "_per_token_ms").number(tokens > 0 ? time / count : 0);
    json.key(name + "_per_second").number(time > 0 ? 1000 * count / time : 0);
  }

  ChoiceAssembler choices_;
  ReplyForm form_;
  IndentFilter indents_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point first_token_;
  std::string content_;
  std::vector<TokenId> tokens_;
  int64_t predicted_ = 0;
  std::string_view stop_type_;  // This is empty until the answer has ended.
  std::string stopping_word_;
  std::string unsent_;
};

}  // namespace

std::unique_ptr<Reply> make_reply(GenerationSpec spec, ReplyForm form, const Tokenizer& tokenizer) {
  return std::make_unique<NativeReply>(std::move(spec), std::move(form), tokenizer);
}

}  // namespace tandem::api::llama_cpp
