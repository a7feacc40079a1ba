#include "engine/kv_cache/prompt_pages.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "engine/engine_loop.h"

namespace tandem {

struct PromptPages::State {
  State(PagePool& owner, KeyedTokens keyed)
      : pool(owner),
        text(std::move(keyed)),
        names(text.names(pool.groups(), 0, text.length() / kPagePositions)) {}

  // Holds the pages from `first` on, as far as the pool has them.
  void hold(size_t first, std::vector<PageId>& held) {
    for (size_t index = first + held.size(); index < names.size(); ++index) {
      const std::optional<PageId> page = find_whole(pool, names[index]);
      if (!page) break;
      pool.hold(held.emplace_back(*page));
    }
  }

  void let_go(std::vector<PageId>& held) {
    for (; !held.empty(); held.pop_back()) pool.release(held.back());
  }

  Views lend(int first) {
    let_go(lent);
    hold(first, lent);
    Views views;
    for (const PageId page : lent) views.emplace_back(pool.bytes(page));
    return views;
  }

  int insert(int first, std::span<const std::string> pages) {
    // Hold the earlier pages meanwhile, or the new ones could evict them.
    std::vector<PageId> held;
    for (hold(0, held); std::ssize(held) >= first && held.size() - first < pages.size();
         hold(0, held)) {
      const std::optional<PageId> page = pool.acquire();
      if (!page) break;
      try {
        pool.bytes(*page).write(bytes_of(pages[held.size() - first]));
      } catch (const Error& error) {
        log::warn("a page from another worker is computed again: {}", error.what());
        pool.release(*page);
        break;
      }
      pool.label(*page, names[held.size()].before, names[held.size()].tokens);
      held.push_back(*page);
    }
    const auto present = static_cast<int>(held.size());
    let_go(held);
    return present;
  }

  PagePool& pool;
  const KeyedTokens text;
  const std::vector<PageName> names;
  std::vector<PageId> kept;
  std::vector<PageId> lent;
};

PromptPages::PromptPages(EngineLoop& loop, KeyedTokens text)
    : loop_(loop), state_(std::make_shared<State>(loop.pool(), std::move(text))) {}

PromptPages::~PromptPages() {
  loop_.post([state = std::move(state_)] {
    state->let_go(state->lent);
    state->let_go(state->kept);
  });
}

void PromptPages::keep() {
  loop_.post([state = state_] { state->hold(0, state->kept); });
}

int PromptPages::count() const { return static_cast<int>(state_->names.size()); }

int PromptPages::tokens_in(int first, int pages) const {
  if (state_->pool.groups().empty()) return (pages - first) * kPagePositions;
  return pages == count() ? (state_->text.length() / kPagePositions - first) * kPagePositions : 0;
}

size_t PromptPages::page_bytes() const { return state_->pool.stored_bytes(); }

const Digest& PromptPages::key(int index) const { return state_->names[index].key; }

void PromptPages::lend(int first, std::function<void(Views)> done) {
  loop_.post([state = state_, first, done = std::move(done)] { done(state->lend(first)); });
}

void PromptPages::insert(int first, std::vector<std::string> pages, std::function<void(int)> done) {
  loop_.post([state = state_, first, pages = std::move(pages), done = std::move(done)] {
    done(state->insert(first, pages));
  });
}

}  // namespace tandem
