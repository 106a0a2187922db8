#include "server/promote/workload/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>
#include <new>

#include "engine/base/error.h"

namespace vkserve::promote {
namespace {

std::string cause_of(int error) {
    std::array<PCRE2_UCHAR, 256> text{};
    pcre2_get_error_message(error, text.data(), text.size());
    return reinterpret_cast<const char*>(text.data());
}

}  // namespace

Pattern::Pattern(std::string source) : source_(std::move(source)) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source_.data()), source_.size(), PCRE2_UTF | PCRE2_UCP,
                              &error, &offset, nullptr),
                pcre2_code_free);
    if (!code_) fail("the pattern is broken at byte {}: {}", offset, cause_of(error));
}

bool Pattern::is_found_in(std::string_view text) const {
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(pcre2_match_data_create(1, nullptr),
                                                                               pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const int status =
        pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), 0, 0, match.get(), nullptr);
    if (status < PCRE2_ERROR_NOMATCH) fail("the pattern cannot be searched for: {}", cause_of(status));
    return status >= 0;
}

}  // namespace vkserve::promote
