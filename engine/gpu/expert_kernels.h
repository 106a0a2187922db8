#pragma once

// The interfaces of the kernels in shaders/experts, as in kernels.h.

#include "engine/gpu/kernels.h"

namespace vkserve::gpu::kernels {

struct RouteExperts {
    static constexpr std::string_view kShader = "experts/route";
    using Constants = Workgroup;
    struct Args {
        Address logits, bias, ids, weights;
        uint32_t experts, used;
        Flag sigmoid, gates_chosen, renormalises;
        float scale;
    };
};

struct FormTeams {
    static constexpr std::string_view kShader = "experts/teams";
    using Constants = Workgroup;
    struct Args {
        Address ids, teams, team_experts;
        uint32_t experts, used;
        Flag has_ids;
        uint32_t slots, team_size, team_count;
    };
};

struct ExpertProduct {
    static constexpr std::string_view kShader = "experts/product";
    static constexpr uint32_t kOutputs = 16;  // in one workgroup
    static constexpr uint32_t kTeam = 8;      // slots
    struct Constants {
        Workgroup workgroup;
        uint32_t columns;
        Flag aligned;
    };
    struct Args {
        Address weights, bias, scales, ids, teams, source, result, codebook;
        uint32_t tile_bytes, first_row, weight_rows, outputs, experts, used;
        Flag has_ids, has_teams, has_scales;
        uint32_t slots_per_input;
    };
};

struct OneRowExpertProduct {
    static constexpr std::string_view kShader = "experts/one_row";
    struct Constants {
        Subgroups subgroups;
        uint32_t columns;
        Flag aligned;
        uint32_t tiles;
    };
    using Args = ExpertProduct::Args;
};

struct ExpertGateUp {
    static constexpr std::string_view kShader = "experts/gate_up";
    struct Constants {
        OneRowExpertProduct::Constants crew;
        uint32_t activation;
    };
    struct Args {
        Address gate_weights, up_weights, gate_bias, up_bias, gate_scales, up_scales, ids, source, result, codebook;
        uint32_t tile_bytes, outputs, expert_rows, experts, used;
        Flag has_scales;
        float limit, up_offset;
    };
};

struct ExpertDown {
    static constexpr std::string_view kShader = "experts/down";
    struct Constants {
        OneRowExpertProduct::Constants crew;
        uint32_t used;
    };
    struct Args {
        Address weights, bias, scales, ids, shares, source, result, codebook;
        uint32_t tile_bytes, outputs, experts;
        Flag has_scales, residual;
    };
};

struct MatrixExpertProduct {
    static constexpr std::string_view kShader = "experts/matrix";
    struct Constants {
        Subgroups subgroups;
        Fragments fragments;
        uint32_t columns;
        uint32_t a_tiles, b_tiles, split, turns;
        Flag subnormal;
    };
    struct Args {
        Address weights, bias, scales, teams, team_experts, source, factors, result, codebook;
        uint32_t tile_bytes, first_row, weight_rows, outputs, experts;
        Flag has_scales;
        uint32_t slots_per_input, padded_inputs;
        float weight_bound;
        uint32_t zero;
    };
};

struct SumExperts {
    static constexpr std::string_view kShader = "experts/sum";
    using Constants = Workgroup;
    struct Args {
        Address weights, source, result;
        uint32_t used, width;
        Flag residual;
    };
};

}  // namespace vkserve::gpu::kernels
