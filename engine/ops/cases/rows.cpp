// Cases for the ops that work on one row at a time: Embed, Norm, SiluGate and Hadamard.

#include <fmt/format.h>

#include <array>

#include "engine/ops/cases/trial.h"
#include "engine/ops/cases/weights.h"

namespace vkserve::ops {

Case embed_case(const Format& format, uint32_t columns) {
    const Setup setup = [&format, columns](Trial& trial, Random& random) {
        constexpr uint32_t kVocabulary = 51;
        const std::vector<Token> tokens{kVocabulary - 1, 0, latest_of(2), 7, 8, 7, latest_of(0), latest_of(1), 29};
        const float deviation = &format == &formats::f32 || &format == &formats::bf16 ? 1e6F : 0.02F;
        return Embed{
            .table = trial.load(format, kVocabulary, columns,
                                random_weights(format, size_t{kVocabulary} * columns, deviation, random)),
            .tokens = trial.input(tokens),
            .latest = trial.input(std::vector<Token>{42, kNonFiniteLogits, 13}),
            .out = trial.output(tokens.size() * columns),
            .rows = static_cast<uint32_t>(tokens.size()),
        };
    };
    return make_case("GET_ROWS", fmt::format("{} x{}", format.name, columns), kSingleTolerance, setup,
                     by_rows(columns));
}

Case norm_case(uint32_t rows, uint32_t width, bool picks, bool normalises) {
    const Setup setup = [=](Trial& trial, Random& random) {
        static constexpr std::array kSizes{1.0F, 1e5F, 3e-3F, 1e-7F, 0.0F};  // at 3e-3, epsilon weighs as much
        const uint32_t in_rows = picks ? 3 * rows : rows;
        std::vector<float> in = random.normals(size_t{in_rows} * width);
        for (size_t i = 0; i < in.size(); ++i) in[i] *= kSizes[i / width % kSizes.size()];
        std::vector<uint32_t> picked = random.permutation(in_rows);
        picked.resize(picks ? rows : 0);
        const RmsNorm norm{trial.input(random.normals(width, 0.25F, 1)), 1e-5F};
        return Norm{
            .norm = normalises ? std::optional(norm) : std::nullopt,
            .in = trial.input(in),
            .picks = trial.input(picked),
            .out = trial.output(size_t{rows} * width),
            .rows = rows,
            .width = width,
        };
    };
    const std::string name =
        fmt::format("{} rows of {}{}{}", rows, width, picks ? ", picked" : "", normalises ? "" : ", as they are");
    return make_case(normalises ? "RMS_NORM" : "GET_ROWS", name, kSingleTolerance, setup, by_rows(width));
}

Case silu_gate_case(uint32_t rows, uint32_t width) {
    const Setup setup = [=](Trial& trial, Random& random) {
        std::vector<float> in = random.normals(size_t{2} * rows * width, 2);
        // Every other row has gates whose exponentials overflow and vanish.
        for (size_t r = 1; r < rows; r += 2) {
            for (size_t i = 0; i < width; i += 3) in[2 * r * width + i] = random.sign() * 1e4F;
        }
        return SiluGate{trial.input(in), trial.output(size_t{rows} * width), rows, width};
    };
    return make_case("GLU", fmt::format("{} rows of {}", rows, width), kSingleTolerance, setup, by_rows(width));
}

Case hadamard_case(uint32_t rows, uint32_t width, uint32_t block) {
    const Setup setup = [=](Trial& trial, Random& random) {
        return Hadamard{trial.updated(random.normals(size_t{rows} * width)), rows, width, block};
    };
    const std::string name = fmt::format("{} rows of {}, blocks of {}", rows, width, block);
    return make_case("HADAMARD", name, kSingleTolerance, setup, by_rows(width));
}

}  // namespace vkserve::ops
