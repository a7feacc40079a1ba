#include "server/page_pull.h"

#include <algorithm>
#include <utility>

namespace tandem::server {
namespace {

constexpr size_t kMostWaitingBytes = 16 << 20;  // For the engine's step to end.
constexpr size_t kMostRefusalBytes = 4096;

}  // namespace

std::shared_ptr<PagePull> PagePull::start(Engine& engine, Source source,
                                          page_stream::Request request,
                                          std::function<void(const Result&)> done) {
  auto pull =
      std::make_shared<PagePull>(engine, std::move(source), std::move(request), std::move(done));
  pull->ask();
  return pull;
}

PagePull::PagePull(Engine& engine, Source source, page_stream::Request request,
                   std::function<void(const Result&)> done)
    : engine_(engine),
      source_(std::move(source)),
      request_(std::move(request)),
      done_(std::move(done)),
      pages_(engine.pages_of(request_.cache_salt, request_.tokens)),
      silence_(
          source_.client->loop(),
          [this] {
            result_.fell_silent = true;
            end_transfer(fmt::format("it was silent for {} s", page_stream::kPatience.count()));
          }),
      next_page_(request_.first_page) {}

void PagePull::insert() {
  inserting_ = true;
  const int first = next_page_;
  next_page_ += static_cast<int>(arrived_.size());
  pages_->insert(first, std::exchange(arrived_, {}),
                 [&loop = source_.client->loop(), weak = weak_from_this()](int present) {
                   loop.post([weak, present] {
                     if (const auto self = weak.lock()) self->on_inserted(present);
                   });
                 });
}

void PagePull::on_inserted(int present) {
  inserting_ = false;
  result_.pages = std::max(0, std::min(present, next_page_) - request_.first_page);
  if (present < next_page_) {
    arrived_.clear();
    end_transfer("there is no room for its pages here. Raise --kv-memory");
  } else {
    proceed();
  }
}

void PagePull::ask() {
  std::vector<Digest> keys;
  for (int index = next_page_; index < pages_->count(); ++index) keys.push_back(pages_->key(index));
  reader_.emplace(std::move(keys), pages_->page_bytes());
  const std::string body = request_.to_json(engine_.fingerprint());
  transfer_.emplace(
      source_.client,
      source_.client->head("POST", page_stream::kPath, source_.headers, body.size()) + body,
      static_cast<Listener&>(*this));
  proceed();
}

void PagePull::on_data(std::string_view bytes) {
  if (status_ != 200) {
    if (refusal_.append(bytes).size() > kMostRefusalBytes) on_done();
    return;
  }
  try {
    reader_.value().read(bytes, arrived_);
  } catch (const std::exception& error) {
    end_transfer(error.what());
    return;
  }
  proceed();
}

void PagePull::on_done() {
  std::string fault;
  try {
    if (status_ != 200) fail("status {}: {}", status_, page_stream::message_in(refusal_));
    computed_tokens_ = reader_.value().finish();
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
    const int brought = result_.pages * kPagePositions;
    result_.computed_tokens = std::min(brought, computed_tokens_.value_or(brought));
    done_(result_);
  }
}

}  // namespace tandem::server
