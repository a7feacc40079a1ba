#include "worker/kv_transfer/remote_prefill.h"

#include <algorithm>

#include "base/log.h"
#include "serving/auth/peer_key.h"

namespace tandem::worker {
namespace {

constexpr int kMostPulls = 16;  // This many may run at once from one peer.
// A sweep drops requests whose client has left.
constexpr std::chrono::milliseconds kSweepTime{100};
constexpr std::chrono::seconds kShunTime{10};

// Asks for the whole pages before the last token, which is computed here for its logits. An image
// that begins in them goes along whole, since their content depends on all of it.
page_stream::Request pages_to_bring(const GenerationRequest& request, const Engine& engine) {
  if (request.score_prompt || request.prompt.empty()) return {};
  page_stream::Request pages{request.cache_salt, request.prompt, request.prompt_keys,
                             request.publisher};
  pages.tokens.insert(pages.tokens.end(), request.resumed.begin(), request.resumed.end());
  const int pages_end = static_cast<int>(pages.tokens.size() - 1) / kPagePositions * kPagePositions;
  int end = pages_end;
  const PlacedImages images = engine.place(request.images, request.prompt.size());
  for (const PlacedImages::Placed& image : images.all()) {
    if (image.begin() >= pages_end) break;
    pages.images.push_back(image.source);
    end = std::max(end, image.end());
  }
  pages.tokens.resize(end);
  return pages;
}

}  // namespace

class RemotePrefill::Pair final : public Generator {
 public:
  Pair(RemotePrefill& owner, http::Url peer, http::Headers headers)
      : owner_(owner), peer_(std::move(peer)), headers_(std::move(headers)) {}

  std::unique_ptr<Generation> start(std::vector<GenerationRequest> requests,
                                    std::function<void()> wake) override {
    auto prefill = std::make_shared<PrefillRequest>();
    prefill->peer = peer_;
    prefill->headers = headers_;
    auto& prompts = prefill->prompts;
    for (int index = 0; index < std::ssize(requests); ++index) {
      page_stream::Request pages = pages_to_bring(requests[index], owner_.engine_);
      // The prompts of one call have images only if they are all the same.
      if (pages.tokens.empty() || (!prompts.empty() && prompts.back().pages.tokens == pages.tokens))
        continue;
      prompts.push_back({index, std::move(pages)});
    }
    if (prompts.empty()) return owner_.engine_.start(std::move(requests), std::move(wake));
    auto generation = owner_.engine_.start_held(
        std::move(requests), std::move(wake),
        [&loop = owner_.loop_, &owner = owner_] { loop.post([&owner] { owner.dispatch(); }); },
        prefill->hold);
    owner_.loop_.post([&owner = owner_, prefill = std::move(prefill)]() mutable {
      owner.prefills_.push_back(std::move(prefill));
      owner.dispatch();
    });
    return generation;
  }

 private:
  RemotePrefill& owner_;
  http::Url peer_;
  http::Headers headers_;
};

RemotePrefill::RemotePrefill(http::EventLoop& loop, Engine& engine, std::string peer_key,
                             std::optional<http::TlsTrust> trust)
    : loop_(loop),
      engine_(engine),
      peer_key_(std::move(peer_key)),
      trust_(std::move(trust)),
      sweep_(loop, [this] { dispatch(); }) {}

std::shared_ptr<Generator> RemotePrefill::generator(http::Url peer, http::Headers headers) {
  if (peer.tls && !trust_) trust_.emplace(std::nullopt);
  headers.emplace_back("Content-Type", "application/json");
  headers.emplace_back(serving::kPeerKeyHeader, peer_key_);
  return std::make_shared<Pair>(*this, std::move(peer), std::move(headers));
}

void RemotePrefill::dispatch() {
  const http::Clock::time_point now = http::Clock::now();
  std::erase_if(shunned_until_, [&](const auto& entry) { return entry.second <= now; });
  std::map<std::string, int> pulls;
  for (const auto& prefill : prefills_) pulls[prefill->peer.text()] += prefill->pull ? 1 : 0;
  for (const auto& prefill : prefills_) advance(*prefill, pulls[prefill->peer.text()]);
  prefills_.remove_if(
      [](const auto& prefill) { return prefill->prompts.empty() || prefill->hold->abandoned(); });
  if (!prefills_.empty()) sweep_.set(kSweepTime);
}

// Pages are pulled only once the engine has admitted the request, or other requests would evict
// them.
void RemotePrefill::advance(PrefillRequest& prefill, int& pulls_from_peer) {
  while (!prefill.pull && !prefill.prompts.empty()) {
    auto& [index, pages] = prefill.prompts.front();
    prefill.hold->release_before(index);
    const std::optional<int> present = prefill.hold->present(index);
    if (!present) return;
    if (*present / kPagePositions >= std::ssize(pages.tokens) / kPagePositions) {
      prefill.prompts.pop_front();
    } else if (shunned_until_.contains(prefill.peer.text())) {
      give_up(prefill, "it was silent a moment ago");
    } else if (pulls_from_peer < kMostPulls) {
      ++pulls_from_peer;
      pages.first_page = *present / kPagePositions;
      pull(prefill);
    } else {
      return;
    }
  }
}

void RemotePrefill::pull(PrefillRequest& prefill) {
  // Each pull opens its own connection, since a kept one could have died unnoticed.
  const PagePull::Source source{std::make_shared<http::Client>(loop_, prefill.peer, trust_),
                                prefill.headers};
  prefill.pull = std::make_shared<PagePull>(
      engine_, source, prefill.prompts.front().pages,
      [this, &prefill](const PagePull::Result& result) { on_pulled(prefill, result); });
}

void RemotePrefill::on_pulled(PrefillRequest& prefill, const PagePull::Result& result) {
  pages_received_ += result.pages;
  prefill.hold->note_computed_elsewhere(prefill.prompts.front().index, result.computed_tokens);
  prefill.prompts.pop_front();
  prefill.pull.reset();
  if (result.fell_silent) shunned_until_[prefill.peer.text()] = http::Clock::now() + kShunTime;
  if (!result.fault.empty()) give_up(prefill, result.fault);
  dispatch();
}

void RemotePrefill::give_up(PrefillRequest& prefill, std::string_view cause) {
  ++failures_;
  log::warn("request id={} is computed here, since prefill worker {} failed: {}",
            http::find_header(prefill.headers, "X-Request-Id"), prefill.peer.text(), cause);
  prefill.prompts.clear();
}

}  // namespace tandem::worker
