#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/schedule/page_pool.h"
#include "engine/schedule/runner.h"
#include "engine/schedule/side_pool.h"
#include "engine/schedule/window_pages.h"

namespace vkserve::schedule {

/// The pools of a model's three kinds of layer. A cached window page or snapshot goes with a cached page, and is
/// dropped with it.
class Caches {
public:
    /// Where a sequence can start.
    struct Hit {
        PagePool::Match match;  // the pages up to there
        uint32_t found = 0;     // the positions that have cached pages, with or without the rest
        // How many of what it would hold count as available.
        uint32_t unheld_window_pages = 0;
        uint32_t unheld_states = 0;

        [[nodiscard]] uint32_t position() const { return static_cast<uint32_t>(match.pages.size()) * kPageTokens; }
    };

    /// Each item once for each of its holders.
    struct Holds {
        std::vector<uint32_t> pages;
        std::vector<uint32_t> window_pages;
        std::vector<uint32_t> states;
    };

    explicit Caches(const Runner::Limits& limits);
    Caches(const Caches&) = delete;
    Caches& operator=(const Caches&) = delete;

    [[nodiscard]] bool has_window() const { return windows.window > 0; }
    [[nodiscard]] bool has_states() const { return states.size() > 0; }

    /// The longest prefix of `tokens` after which every kind of layer can go on.
    [[nodiscard]] Hit find(std::span<const Token> tokens, Prefix root, const PageMarks& marks = {}) const;

    /// Drops the window page and the snapshot of a prefix.
    void withdraw_beside(uint64_t serial);

    /// Throws unless everything is accounted for.
    void audit(const Holds& holds) const;

    PagePool pages;
    WindowCache windows;
    SidePool states;

private:
    /// How many of the `cached` pages lead to such a prefix.
    [[nodiscard]] uint32_t resumable(std::span<const uint32_t> cached) const;
};

}  // namespace vkserve::schedule
