#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace vkserve {

/// A hash of bytes that come piece by piece.
class Digest {
public:
    enum class Kind : uint8_t { kSha1, kSha256 };

    explicit Digest(Kind kind);

    void add(std::string_view bytes);
    /// In lower-case hexadecimal.
    std::string finish() &&;

private:
    std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

/// As sha256sum prints it.
std::string sha256(std::string_view bytes);
std::string sha256(std::span<const std::byte> bytes);

}  // namespace vkserve
