#include "worker/kv_transfer/page_sender.h"

#include <algorithm>
#include "serving/errors.h"

namespace tandem::worker {

void PageSender::start(Host& host, serving::Handler& handler, std::string_view body) {
  page_stream::Request wanted = page_stream::Request::parse(body, host.engine.state_fingerprint());
  const auto sender = std::make_shared<PageSender>(host, handler, wanted);
  GenerationRequest request;
  request.prompt = std::move(wanted.tokens);
  request.images = std::move(wanted.images);
  request.cache_salt = std::move(wanted.cache_salt);
  request.prompt_keys = std::move(wanted.prompt_keys);
  request.publisher = wanted.publisher;
  request.share = handler.context().share;
  request.max_tokens = 0;
  sender->generation_ =
      host.engine.start({std::move(request)}, [&self = *sender, handle = sender->handle()] {
        self.pages_->keep();
        handle.post([&self] { self.take_events(); });
      });
  handler.attach(sender);
  handler.start_stream(page_stream::kContentType);
}

PageSender::PageSender(Host& host, serving::Handler& handler, const page_stream::Request& request)
    : host_(host),
      handler_(handler),
      pages_(host.engine.pages_of(request.cache_salt, request.tokens, request.images)),
      timer_(host.loop, [this] { handle().post([this] { tick(); }); }),
      next_page_(request.first_page) {
  timer_.set(page_stream::kHeartbeatTime);
}

void PageSender::on_drained() {
  drained_ = http::Clock::now();
  if (!unsent_.empty()) send();
}

std::string PageSender::failure(const http::StatusError& error) {
  return page_stream::kError + serving::error_json(error);
}

void PageSender::tick() {
  if (host_.engine.stuck()) fail("The model has stopped making progress. Restart the worker.");
  if (!handler_.congested()) {
    drained_ = http::Clock::now();
    handler_.write({&page_stream::kHeartbeat, 1});
    borrow();
  } else if (http::Clock::now() - drained_ > page_stream::kPatience) {
    // Other requests may need the KV cache that the unsent pages hold.
    fail("The pages were taken too slowly. Check the network between the workers.");
  }
  timer_.set(page_stream::kHeartbeatTime);
}

void PageSender::take_events() {
  for (const GenerationEvent& event : generation_->take()) {
    const auto& summary = std::get<GenerationSummary>(event.content);
    summary.check();
    handler_.context().report->outcome = {summary.prompt_tokens, summary.cached_tokens, 0, 0,
                                          "length"};
    computed_tokens_ = summary.prompt_tokens - summary.cached_tokens;
    borrow();
  }
}

void PageSender::borrow() {
  if (borrowing_ || !unsent_.empty()) return;
  borrowing_ = true;
  loan_is_last_ = computed_tokens_.has_value();
  pages_->lend(next_page_, [this, handle = handle()](const PromptPages::Views& pages) {
    handle.post([this, pages] { on_loan(pages); });
  });
}

void PageSender::on_loan(PromptPages::Views pages) {
  borrowing_ = false;
  unsent_ = std::move(pages);
  std::ranges::reverse(unsent_);
  send();
}

void PageSender::send() {
  std::vector<std::byte> spare;
  for (; !unsent_.empty() && !handler_.congested(); unsent_.pop_back()) {
    handler_.write(page_stream::page_record(pages_->key(next_page_++), unsent_.back().view(spare)));
    ++host_.pages_sent;
  }
  if (!unsent_.empty() || !computed_tokens_) return;
  if (next_page_ == pages_->count()) {
    handler_.write(page_stream::kDone + std::to_string(*computed_tokens_));
    handler_.end_stream();
  } else if (loan_is_last_) {
    fail("The pages of the prompt are gone. Send the request again.");
  } else {
    borrow();
  }
}

}  // namespace tandem::worker
