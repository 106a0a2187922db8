#include "engine/schedule/page_pool.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "engine/base/error.h"

namespace vkserve::schedule {

uint64_t chain_hash(uint64_t parent_key, PageTokens tokens) {
    return XXH3_64bits_withSeed(tokens.data(), tokens.size_bytes(), parent_key);
}

std::string_view mark_of(const PageMarks& marks, size_t page) {
    const auto found = marks.find(static_cast<uint32_t>(page));
    return found == marks.end() ? std::string_view() : found->second;
}

bool PagePool::Page::continues(Prefix parent, PageTokens with, std::string_view with_mark) const {
    return parent_serial == parent.serial && std::ranges::equal(tokens, with) && mark == with_mark;
}

uint64_t PagePool::key_after(Prefix parent, PageTokens tokens, std::string_view mark) const {
    return hash_(mark.empty() ? parent.key : XXH3_64bits_withSeed(mark.data(), mark.size(), parent.key), tokens);
}

PagePool::PagePool(uint32_t pages, Hash hash) : hash_(hash), pages_(pages), blank_(pages) {
    std::iota(blank_.rbegin(), blank_.rend(), 0U);
    page_of_key_.reserve(pages);
}

uint32_t PagePool::allocate() {
    if (available() == 0) fail("internal error: all {} pages of the KV cache are held", pages_.size());
    if (blank_.empty()) withdraw(cached_.front());
    const uint32_t page = blank_.back();
    blank_.pop_back();
    pages_[page].holders = 1;
    ++held_;
    return page;
}

PagePool::Match PagePool::find(std::span<const Token> tokens, Prefix root, const PageMarks& marks) const {
    Match match{.prefix = root};
    for (; tokens.size() >= kPageTokens; tokens = tokens.subspan(kPageTokens)) {
        const PageTokens next = tokens.first<kPageTokens>();
        const std::string_view mark = mark_of(marks, match.pages.size());
        const auto entry = page_of_key_.find(key_after(match.prefix, next, mark));
        if (entry == page_of_key_.end()) break;
        const Page& page = pages_[entry->second];
        if (!page.continues(match.prefix, next, mark)) break;
        match.pages.push_back(entry->second);
        match.prefix = page.prefix;
        if (page.holders == 0) ++match.unheld;
    }
    return match;
}

std::unordered_set<uint64_t> PagePool::published_serials() const {
    std::unordered_set<uint64_t> serials;
    for (const auto& [key, page] : page_of_key_) serials.insert(serial_of(page));
    return serials;
}

void PagePool::hold(std::span<const uint32_t> pages) {
    for (const uint32_t page : pages) {
        if (pages_[page].holders++ > 0) continue;
        cached_.erase(pages_[page].place);
        ++held_;
    }
}

void PagePool::release(std::span<const uint32_t> pages) {
    for (const uint32_t index : std::views::reverse(pages)) {
        Page& page = pages_[index];
        if (--page.holders > 0) continue;
        --held_;
        if (page.published) {
            page.place = cached_.insert(cached_.end(), index);
        } else {
            blank_.push_back(index);
        }
    }
}

Prefix PagePool::publish(uint32_t page, Prefix parent, PageTokens tokens, std::string_view mark) {
    Prefix prefix{.key = key_after(parent, tokens, mark), .serial = ++last_serial_};
    if (const auto rival = page_of_key_.find(prefix.key); rival != page_of_key_.end()) {
        // The newer page takes the key. From a twin it also takes the serial, which the twin's successors name.
        if (pages_[rival->second].continues(parent, tokens, mark)) {
            prefix = pages_[rival->second].prefix;
            unpublish(rival->second);
        } else {
            withdraw(rival->second);
        }
    }
    Page& entry = pages_[page];
    entry.published = true;
    entry.prefix = prefix;
    entry.parent_serial = parent.serial;
    std::ranges::copy(tokens, entry.tokens.begin());
    entry.mark = mark;
    page_of_key_.emplace(prefix.key, page);
    return prefix;
}

void PagePool::withdraw(uint32_t page) {
    if (!pages_[page].published) return;
    unpublish(page);
    if (on_loss_) on_loss_(serial_of(page));
}

void PagePool::unpublish(uint32_t page) {
    Page& entry = pages_[page];
    entry.published = false;
    page_of_key_.erase(entry.prefix.key);
    if (entry.holders == 0) {
        cached_.erase(entry.place);
        blank_.push_back(page);
    }
}

void PagePool::audit(std::span<const uint32_t> holds) const {
    struct Mentions {
        uint32_t blank = 0;
        uint32_t cached = 0;
        uint32_t held = 0;
        uint32_t keyed = 0;

        bool operator==(const Mentions&) const = default;
    };
    if (held_ + available() != pages_.size()) fail("internal error: the count of held KV pages is wrong");
    std::vector<Mentions> found(pages_.size());
    for (const uint32_t page : blank_) ++found[page].blank;
    for (const uint32_t page : cached_) ++found[page].cached;
    for (const uint32_t page : holds) ++found[page].held;
    for (const auto& [key, page] : page_of_key_) ++found[page].keyed;

    for (size_t index = 0; index < pages_.size(); ++index) {
        const Page& page = pages_[index];
        const Mentions expected{.blank = page.holders == 0 && !page.published,
                                .cached = page.holders == 0 && page.published,
                                .held = page.holders,
                                .keyed = page.published};
        if (found[index] != expected) fail("internal error: the accounts of KV page {} do not add up", index);
    }
}

}  // namespace vkserve::schedule
