#include "worker/kv_transfer/page_pull.h"

#include <algorithm>
#include <utility>
#include "serving/errors.h"

namespace tandem::worker {
namespace {

constexpr size_t kMostWaitingBytes = 16 << 20;  // This much may wait for the engine's step to end.
constexpr size_t kMostRefusalBytes = 4096;

std::vector<Digest> keys_from(int first, const PromptPages& pages) {
  std::vector<Digest> keys;
  for (int index = first; index < pages.count(); ++index) keys.push_back(pages.key(index));
  return keys;
}

}  // namespace

PagePull::PagePull(Engine& engine, const Source& source, const page_stream::Request& request,
                   std::function<void(const Result&)> done)
    : loop_(source.client->loop()),
      first_page_(request.first_page),
      done_(std::move(done)),
      pages_(engine.pages_of(request.cache_salt, request.tokens, request.images)),
      silence_(
          loop_,
          [this] {
            result_.fell_silent = true;
            end_transfer(fmt::format("it was silent for {} s", page_stream::kPatience.count()));
          }),
      reader_(keys_from(first_page_, *pages_), pages_->page_bytes()),
      next_page_(first_page_) {
  const std::string body = request.to_json(engine.state_fingerprint());
  transfer_.emplace(
      source.client,
      source.client->head("POST", page_stream::kPath, source.headers, body.size()) + body,
      static_cast<Listener&>(*this));
  silence_.set(page_stream::kPatience);
}

void PagePull::insert() {
  inserting_ = true;
  const int first = next_page_;
  next_page_ += static_cast<int>(arrived_.size());
  pages_->insert(first, std::exchange(arrived_, {}),
                 [&loop = loop_, weak = weak_from_this()](int present) {
                   loop.post([weak, present] {
                     if (const auto self = weak.lock()) self->on_inserted(present);
                   });
                 });
}

void PagePull::on_inserted(int present) {
  inserting_ = false;
  result_.pages = std::max(0, std::min(present, next_page_) - first_page_);
  if (present < next_page_) {
    arrived_.clear();
    end_transfer("there is no room for its pages here. Raise --kv-memory");
  } else {
    proceed();
  }
}

void PagePull::on_data(std::string_view bytes) {
  if (status_ != 200) {
    if (refusal_.append(bytes).size() > kMostRefusalBytes) on_done();
    return;
  }
  try {
    reader_.read(bytes, arrived_);
  } catch (const std::exception& error) {
    end_transfer(error.what());
    return;
  }
  proceed();
}

void PagePull::on_done() {
  std::string fault;
  try {
    if (status_ != 200) fail("status {}: {}", status_, serving::message_in(refusal_));
    computed_tokens_ = reader_.finish();
  } catch (const std::exception& error) {
    fault = error.what();
  }
  end_transfer(std::move(fault));
}

void PagePull::end_transfer(std::string fault) {
  if (result_.fault.empty()) result_.fault = std::move(fault);
  transfer_.reset();
  silence_.cancel();
  proceed();
}

void PagePull::proceed() {
  if (!inserting_ && !arrived_.empty()) insert();
  if (transfer_ && arrived_.size() * pages_->page_bytes() >= kMostWaitingBytes) {
    transfer_->pause();
    silence_.cancel();
  } else if (transfer_) {
    transfer_->resume();
    silence_.set(page_stream::kPatience);
  } else if (!inserting_) {
    const auto self = shared_from_this();
    const int brought = pages_->tokens_in(first_page_, first_page_ + result_.pages);
    result_.computed_tokens = std::min(brought, computed_tokens_.value_or(brought));
    done_(result_);
  }
}

}  // namespace tandem::worker
