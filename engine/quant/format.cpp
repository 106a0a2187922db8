#include "engine/quant/format.h"

#include <array>

namespace vkserve {

std::span<const Format* const> all_formats() {
    using namespace formats;
    static constexpr std::array kFormats{&f32,   &f16,     &bf16,  &q1_0,   &q4_0,   &q4_1,  &q5_0,  &q5_1,    &q8_0,
                                         &q2_k,  &q3_k,    &q4_k,  &q5_k,   &q6_k,   &iq1_s, &iq1_m, &iq2_xxs, &iq2_xs,
                                         &iq2_s, &iq3_xxs, &iq3_s, &iq4_nl, &iq4_xs, &tq1_0, &tq2_0, &mxfp4,   &nvfp4};
    return kFormats;
}

const Format* find_format(uint32_t gguf_type) {
    for (const Format* format : all_formats()) {
        if (format->gguf_type == gguf_type) return format;
    }
    return nullptr;
}

std::string_view gguf_type_name(uint32_t gguf_type) {
    // Includes the ids that were withdrawn, as old files still hold them.
    static constexpr auto kNames = std::to_array<std::string_view>({
        "F32",      "F16",      "Q4_0",    "Q4_1",  "Q4_2",       "Q4_3",       "Q5_0",       "Q5_1",      // 0
        "Q8_0",     "Q8_1",     "Q2_K",    "Q3_K",  "Q4_K",       "Q5_K",       "Q6_K",       "Q8_K",      // 8
        "IQ2_XXS",  "IQ2_XS",   "IQ3_XXS", "IQ1_S", "IQ4_NL",     "IQ3_S",      "IQ2_S",      "IQ4_XS",    // 16
        "I8",       "I16",      "I32",     "I64",   "F64",        "IQ1_M",      "BF16",       "Q4_0_4_4",  // 24
        "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",   "TQ2_0", "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",     // 32
        "NVFP4",    "Q1_0",     "Q2_0",                                                                    // 40
    });
    return gguf_type < kNames.size() ? kNames[gguf_type] : std::string_view();
}

}  // namespace vkserve
