#include "engine/files/digest.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <array>

#include "engine/base/error.h"

namespace vkserve {

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    const EVP_MD* method = kind == Kind::kSha1 ? EVP_sha1() : EVP_sha256();
    if (!context_ || EVP_DigestInit(context_.get(), method) != 1) fail("OpenSSL cannot hash");
}

void Digest::add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

std::string Digest::finish() && {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal(context_.get(), digest.data(), &size);
    return fmt::format("{:02x}", fmt::join(digest.begin(), digest.begin() + size, ""));
}

std::string sha256(std::string_view bytes) {
    Digest digest(Digest::Kind::kSha256);
    digest.add(bytes);
    return std::move(digest).finish();
}

std::string sha256(std::span<const std::byte> bytes) {
    return sha256(std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
}

}  // namespace vkserve
