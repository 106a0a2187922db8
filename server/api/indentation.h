#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace vkserve::api {

/// Finds where generated code leaves its block: at a line that is indented too little. The first line does not count,
/// as it began in the prompt. An empty line counts.
class IndentationWatch {
public:
    /// `least` is in spaces and tabs, each of which is one.
    explicit IndentationWatch(uint32_t least) : least_(least) {}

    /// Takes the text's next bytes. If they leave the block, returns how many of them come before that line's text.
    std::optional<size_t> find_end(std::string_view bytes) {
        for (size_t index = 0; index < bytes.size(); ++index) {
            const char byte = bytes[index];
            if (missing_ > 0 && byte != ' ' && byte != '\t') return index;
            if (missing_ > 0) --missing_;
            if (byte == '\n') missing_ = least_;
        }
        return std::nullopt;
    }

private:
    uint32_t least_;
    uint32_t missing_ = 0;  // of the current line's indentation
};

}  // namespace vkserve::api
