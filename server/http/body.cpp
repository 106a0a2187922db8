#include "server/http/body.h"

#include <zstd.h>

#include <algorithm>
#include <memory>
#include <new>

namespace vkserve::http {

bool Body::append(std::string_view bytes) {
    counted_ += bytes.size();
    const size_t all = all_bytes_ += bytes.size();
    if (counted_ > kSmallBodyBytes && all > std::max(limits_.all_bodies_bytes, limits_.body_bytes)) return false;
    text_.append(bytes);
    return true;
}

void Body::append_unpacked(std::string_view frames) {
    const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> decoder(ZSTD_createDCtx(), ZSTD_freeDCtx);
    if (!decoder) throw std::bad_alloc();
    std::string piece(ZSTD_DStreamOutSize(), '\0');
    ZSTD_inBuffer input{frames.data(), frames.size(), 0};
    for (size_t awaited = 1; awaited > 0 || input.pos < input.size;) {  // 0: a frame has ended
        ZSTD_outBuffer output{piece.data(), piece.size(), 0};
        awaited = ZSTD_decompressStream(decoder.get(), &output, &input);
        if (ZSTD_isError(awaited) != 0) fail("the request body is not valid zstd: {}", ZSTD_getErrorName(awaited));
        if (awaited > 0 && input.pos == input.size && output.pos < output.size) fail("the zstd body is cut off");
        if (text_.size() + output.pos > limits_.body_bytes) throw ProblemError(body_too_large(limits_));
        if (!append({piece.data(), output.pos})) throw ProblemError(no_memory_for_body());
    }
}

Problem body_too_large(const Limits& limits) {
    return {413, fmt::format("the request body is over the limit of {} MiB", limits.body_bytes >> 20)};
}

Problem no_memory_for_body() {
    return {.status = 503, .message = "the server is receiving too many large requests", .code = "too_many_uploads"};
}

}  // namespace vkserve::http
