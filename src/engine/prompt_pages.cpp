#include "engine/prompt_pages.h"

#include <algorithm>

#include "engine/engine_loop.h"

namespace tandem {

struct PromptPages::State {
  State(PagePool& owner, const Digest& root, std::vector<TokenId> tokens)
      : pool(owner), sequence(owner, root, std::move(tokens)) {}

  [[nodiscard]] int count() const { return sequence.length() / kPagePositions; }

  void end_loan() {
    for (; !lent.empty(); lent.pop_back()) pool.release(lent.back());
  }

  Views lend(int first) {
    end_loan();
    Views views;
    for (int index = first; index < count(); ++index) {
      const PagePool::Match match = pool.find(sequence.key(index), sequence.page_tokens(index));
      if (match.tokens < kPagePositions) break;
      pool.hold(lent.emplace_back(match.page));
      views.emplace_back(pool.bytes(match.page));
    }
    return views;
  }

  int insert(int first, std::span<const std::string> pages) {
    // Those before are held meanwhile, or the new ones could evict them.
    sequence.share_pages(sequence.length());
    for (int next = sequence.full_pages() - first;
         next >= 0 && next < std::ssize(pages) && sequence.reserve(kPagePositions);
         next = sequence.full_pages() - first) {
      std::ranges::copy(bytes_of(pages[next]), pool.bytes(sequence.pages().back()).begin());
      sequence.commit(kPagePositions);
      sequence.share_pages(sequence.length());
    }
    const int present = sequence.full_pages();
    sequence.release();
    return present;
  }

  PagePool& pool;
  SequenceState sequence;
  std::vector<PageId> lent;
};

PromptPages::PromptPages(EngineLoop& loop, const Digest& root, std::vector<TokenId> tokens)
    : loop_(loop), state_(std::make_shared<State>(loop.pool(), root, std::move(tokens))) {}

PromptPages::~PromptPages() {
  loop_.post([state = std::move(state_)] {
    state->end_loan();
    state->sequence.release();
  });
}

void PromptPages::keep() {
  loop_.post([state = state_] { state->sequence.share_pages(state->sequence.length()); });
}

int PromptPages::count() const { return state_->count(); }

size_t PromptPages::page_bytes() const { return state_->pool.page_bytes(); }

const Digest& PromptPages::key(int index) const { return state_->sequence.key(index + 1); }

void PromptPages::lend(int first, std::function<void(Views)> done) {
  loop_.post([state = state_, first, done = std::move(done)] { done(state->lend(first)); });
}

void PromptPages::insert(int first, std::vector<std::string> pages, std::function<void(int)> done) {
  loop_.post([state = state_, first, pages = std::move(pages), done = std::move(done)] {
    done(state->insert(first, pages));
  });
}

}  // namespace tandem
