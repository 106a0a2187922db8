#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace vkserve::promote {

/// A regular expression in PCRE2's syntax, over Unicode text.
class Pattern {
public:
    /// Fails with the cause if it is broken.
    explicit Pattern(std::string source);

    [[nodiscard]] const std::string& source() const { return source_; }
    /// Fails if the search takes too many steps.
    [[nodiscard]] bool is_found_in(std::string_view text) const;

private:
    std::string source_;
    std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace vkserve::promote
