#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/ops/ops.h"

namespace vkserve::cpu {

/// Sample and Score for one row at a time, in time linear in the vocabulary. Holds one thread's scratch memory.
class Sampler {
public:
    void reserve(uint32_t vocabulary);
    void sample(const ops::Sample& op, uint32_t row);
    void score(const ops::Score& op, uint32_t row);

    struct Candidate {
        float logit;
        Token token;
    };

private:
    Token choose(std::span<const float> logits, float best, const ops::Draw& draw);

    /// Makes candidates of the `count` largest logits, with their equals, that are at least `floor`.
    void gather(std::span<const float> logits, size_t count, float floor);
    /// Keeps the `count` largest candidates and their equals. Returns the smallest logit kept.
    float keep_largest(size_t count);
    /// Keeps the fewest largest candidates, and their equals, whose sum of exp(logit - best) reaches `mass`.
    void keep_mass(double mass, double best);
    void keep_from(double floor);

    std::vector<float> adjusted_;
    std::vector<Candidate> candidates_;
};

}  // namespace vkserve::cpu
