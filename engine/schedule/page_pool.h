#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "engine/base/token.h"

namespace vkserve::schedule {

using PageTokens = std::span<const Token, kPageTokens>;

/// By a page's index in its sequence: what must agree beside its tokens, which is the images that start in it.
using PageMarks = std::map<uint32_t, std::string>;

/// Empty if the page has none.
std::string_view mark_of(const PageMarks& marks, size_t page);

/// Names the tokens from the start of a sequence to the end of one of its pages. The default is the empty prefix.
struct Prefix {
    uint64_t key = 0;     // a hash, chained over the pages; two prefixes may share one
    uint64_t serial = 0;  // never given to a different prefix

    /// The empty prefix of a Request::cache_scope. Pages count their serials from 1, and never reach these.
    static Prefix root(uint64_t scope) { return {scope, scope == 0 ? 0 : ~scope}; }
};

uint64_t chain_hash(uint64_t parent_key, PageTokens tokens);

/// Hands out the pages of the KV cache. A published page keeps its contents when its last holder lets go, until the
/// room is needed: the free list is the prefix cache.
class PagePool {
public:
    using Hash = uint64_t (*)(uint64_t parent_key, PageTokens tokens);

    struct Match {
        std::vector<uint32_t> pages;
        Prefix prefix;        // what they hold
        uint32_t unheld = 0;  // how many of them count as available()
    };

    explicit PagePool(uint32_t pages, Hash hash = chain_hash);

    /// `listener` is given the Prefix::serial of each prefix whose last page leaves the cache.
    void on_loss(std::function<void(uint64_t)> listener) { on_loss_ = std::move(listener); }

    /// Pages that nobody holds, whether blank or cached.
    [[nodiscard]] uint32_t available() const { return static_cast<uint32_t>(blank_.size() + cached_.size()); }
    [[nodiscard]] uint32_t cached() const { return static_cast<uint32_t>(cached_.size()); }
    /// Counted apart from those, so that a lost page shows.
    [[nodiscard]] uint32_t held() const { return held_; }

    /// Takes one of the available() pages: a blank one if there is any, or else the least recently used.
    uint32_t allocate();

    /// The published pages that hold the longest prefix of `tokens`.
    [[nodiscard]] Match find(std::span<const Token> tokens, Prefix root = {}, const PageMarks& marks = {}) const;

    /// Of the prefix that a page from find() ends.
    [[nodiscard]] uint64_t serial_of(uint32_t page) const { return pages_[page].prefix.serial; }
    [[nodiscard]] std::unordered_set<uint64_t> published_serials() const;

    /// Adds a holder to pages from find(). They are shared, so nobody may write to them.
    void hold(std::span<const uint32_t> pages);

    /// Lets go of a sequence's pages. Its tail will be evicted before its head, which more requests can use.
    void release(std::span<const uint32_t> pages);

    /// Offers a held page that has been filled with `tokens`, which follow `parent`. Returns the longer prefix.
    Prefix publish(uint32_t page, Prefix parent, PageTokens tokens, std::string_view mark = {});

    /// Takes a page out of the prefix cache, if it is there.
    void withdraw(uint32_t page);

    /// Throws unless blank, cached and held pages add up. `holds` names each page once for each of its holders.
    void audit(std::span<const uint32_t> holds) const;

private:
    struct Page {
        uint32_t holders = 0;
        bool published = false;  // the fields below count only if it is
        Prefix prefix;
        uint64_t parent_serial = 0;
        std::array<Token, kPageTokens> tokens{};
        std::string mark;
        std::list<uint32_t>::iterator place;  // in cached_, while it has no holder

        [[nodiscard]] bool continues(Prefix parent, PageTokens with, std::string_view with_mark) const;
    };

    [[nodiscard]] uint64_t key_after(Prefix parent, PageTokens tokens, std::string_view mark) const;
    void unpublish(uint32_t page);

    Hash hash_;
    std::function<void(uint64_t)> on_loss_;
    std::vector<Page> pages_;
    std::vector<uint32_t> blank_;
    std::list<uint32_t> cached_;  // published and not held; the next to be evicted is first
    std::unordered_map<uint64_t, uint32_t> page_of_key_;
    uint32_t held_ = 0;
    uint64_t last_serial_ = 0;
};

}  // namespace vkserve::schedule
