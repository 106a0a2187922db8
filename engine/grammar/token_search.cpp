#include "engine/grammar/token_search.h"

#include <algorithm>
#include <functional>

namespace vkserve::grammar {
namespace {

/// Past this many stacks at one length, trying a group's tokens is likely to be cheaper than reasoning about them.
constexpr size_t kMaxFrontier = 24;

/// What is known of a group's tokens without looking at them.
struct Verdict {
    size_t sure = 0;      // those of at most this many characters are allowed
    bool settled = true;  // and no others
};

/// Follows all texts of a group's characters at once, one character at a time.
class Survey {
public:
    explicit Survey(Matcher& matcher) : matcher_(matcher) {}

    Verdict judge(const TokenGroup& group, StackId stack) {
        if (group.first.empty()) return {.settled = false};
        frontier_ = {stack};
        for (size_t length = 0; length < group.up_to.size(); ++length) {
            refused_ = false;
            reached_.clear();
            for (const auto& form : length == 0 ? group.first : group.later) follow(form);
            if (refused_) return {length, reached_.empty()};
            std::ranges::sort(reached_);
            if (length > 0 && reached_ == frontier_) break;
            if (reached_.size() > kMaxFrontier) return {length + 1, false};
            std::swap(frontier_, reached_);
        }
        return {group.up_to.size()};
    }

private:
    static void add(std::vector<StackId>& stacks, StackId stack) {
        if (std::ranges::find(stacks, stack) == stacks.end()) stacks.push_back(stack);
    }

    /// Adds to reached_ where the characters of one form lead from frontier_.
    void follow(const std::vector<ByteSet>& form) {
        before_ = frontier_;
        for (const ByteSet& bytes : form) {
            after_.clear();
            for (const StackId stack : before_) {
                for (const auto& way : matcher_.state(stack).byte_ways) {
                    if ((way.bytes & bytes).empty()) continue;
                    refused_ = refused_ || way.target == kDead;
                    if (way.target != kDead) add(after_, matcher_.relaxed(way.target));
                }
            }
            std::swap(before_, after_);
        }
        for (const StackId stack : before_) add(reached_, stack);
    }

    Matcher& matcher_;
    std::vector<StackId> frontier_, reached_, before_, after_;
    bool refused_ = false;  // some character led nowhere
};

/// Tries the group's tokens of more than `sure` characters. path[0] is the state to start from.
void walk_trie(Matcher& matcher, const TokenGroup& group, size_t sure, std::vector<const State*>& path,
               TokenBits& bits) {
    for (uint32_t i = 0; i < group.trie.size();) {
        const TokenGroup::TrieNode& node = group.trie[i];
        const StackId next = node.longest > sure ? path[node.depth]->after(node.byte) : kDead;
        if (next == kDead) {
            i = node.end;
            continue;
        }
        if (node.token >= 0) set_bit(bits, node.token);
        if (++i < node.end) path[node.depth + 1] = &matcher.state(matcher.relaxed(next));
    }
}

}  // namespace

TokenBits find_spelled_tokens(Matcher& matcher, StackId stack, const TokenGroups& vocabulary) {
    TokenBits bits(vocabulary.spelled.size());
    std::vector<const State*> path(vocabulary.reach, &matcher.state(stack));
    Survey survey(matcher);
    for (const TokenGroup& group : vocabulary.groups) {
        const Verdict verdict = survey.judge(group, stack);
        if (verdict.sure > 0) std::ranges::transform(bits, group.up_to[verdict.sure - 1], bits.begin(), std::bit_or());
        if (!verdict.settled) walk_trie(matcher, group, verdict.sure, path, bits);
    }
    return bits;
}

}  // namespace vkserve::grammar
