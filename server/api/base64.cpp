#include "server/api/base64.h"

#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace vkserve::api {
namespace {

constexpr char kNoDigit = '!';

/// What each byte is in the standard alphabet; 0 for white space.
constexpr std::array<char, 256> kBase64Digits = [] {
    std::array<char, 256> digits{};
    digits.fill(kNoDigit);
    for (const char digit : std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/=")) {
        digits.at(digit) = digit;
    }
    for (const char space : std::string_view(" \t\n\v\f\r")) digits.at(space) = 0;
    digits['-'] = '+';
    digits['_'] = '/';
    return digits;
}();

}  // namespace

std::string to_base64(std::span<const std::byte> bytes) {
    std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');  // OpenSSL ends it with a null
    text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                                reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size())));
    return text;
}

std::optional<std::string> from_base64(std::string digits) {
    constexpr size_t kDigitsAtOnce = size_t{1} << 20;  // OpenSSL counts in an int
    for (char& byte : digits) byte = kBase64Digits[static_cast<unsigned char>(byte)];
    std::erase(digits, '\0');
    while (digits.ends_with('=')) digits.pop_back();
    const auto holds = [&](char byte) { return digits.find(byte) != std::string::npos; };
    if (digits.size() % 4 == 1 || holds(kNoDigit) || holds('=')) return std::nullopt;

    const size_t size = digits.size() * 3 / 4;
    digits.resize((digits.size() + 3) / 4 * 4, 'A');
    std::string bytes(digits.size() / 4 * 3, '\0');
    for (size_t at = 0; at < digits.size(); at += kDigitsAtOnce) {
        EVP_DecodeBlock(reinterpret_cast<unsigned char*>(&bytes[at / 4 * 3]),
                        reinterpret_cast<const unsigned char*>(&digits[at]),
                        static_cast<int>(std::min(kDigitsAtOnce, digits.size() - at)));
    }
    bytes.resize(size);
    return bytes;
}

}  // namespace vkserve::api
