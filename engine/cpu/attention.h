#pragma once

#include <cstdint>
#include <vector>

#include "engine/cpu/thread_pool.h"
#include "engine/ops/attention.h"

namespace vkserve::cpu {

/// Runs Attention ops, whether they are `fused` or not: prompts in bunches of queries, and the rest row by row.
class Attender {
public:
    Attender(ThreadPool& pool, bool deterministic)
        : pool_(pool), deterministic_(deterministic), scores_(pool.threads()) {}

    void reserve(const ops::Attention& op);
    void compute(const ops::Attention& op);

private:
    /// Neighbours among the queries of one KV head, which are numbered row * query heads of the KV head + head.
    struct Bunch {
        uint32_t first;
        uint32_t count;
    };

    void list_bunches(const ops::Attention& op);

    ThreadPool& pool_;
    bool deterministic_;
    std::vector<Bunch> bunches_;
    std::vector<std::vector<float>> scores_;  // for each thread
};

}  // namespace vkserve::cpu
