// The end of attention/decode: combines the results of the subgroups, and then those of the splits.
//
// A split leaves its part in memory and counts itself in. The one that arrives last combines all the parts, in the
// order of their numbers, and zeroes the count. No workgroup waits for another, which Vulkan would not allow.
//   args.parts     vec4 [row][workgroup along y][split][QUERIES][HEAD_QUADS + 1]: mixed values, then their weights
//   args.arrivals  u32 [row][workgroup along y], zero between dispatches

layout(buffer_reference, buffer_reference_align = 16) queuefamilycoherent buffer Parts { vec4 at[]; };

const uint OWN_QUADS = CEIL_DIV(QUERIES * HEAD_QUADS, THREADS);
const uint PART_STRIDE = HEAD_QUADS + 1;
const uint PARTS_AT_ONCE = 16;  // their loads overlap

shared uint arrived;

// Four values, mixed with odds of exp(score - largest + LIFT) that add up to `sum`.
struct Mix {
    vec4 values;
    float largest;
    float sum;
};

const Mix NOTHING = Mix(vec4(0), LOWEST, 0);

Mix merged(Mix a, Mix b) {
    const float most = max(a.largest, b.largest);
    const vec2 fades = exp(vec2(a.largest, b.largest) - most);
    return Mix(a.values * fades.x + b.values * fades.y, most, a.sum * fades.x + b.sum * fades.y);
}

Mix of_subgroups(uint query, uint quad) {
    Mix total = NOTHING;
    [[unroll]] for (uint s = 0; s < SUBGROUPS; s++) {
        const vec2 weight = weights[s * N + query];
        total = merged(total, Mix(uintBitsToFloat(slabs[s * SLAB + query * FLOATS_STRIDE + quad]), weight.x, weight.y));
    }
    return total;
}

uint meeting() { return row * KV_HEADS * CEIL_DIV(GROUP, N) + WORKGROUP.y; }

uint part_of(uint split, uint query) {
    return ((meeting() * WORKGROUPS_X + split) * QUERIES + query) * PART_STRIDE;
}

Mix of_splits(uint splits, uint query, uint quad) {
    Mix total = NOTHING;
    for (uint start = 0; start < splits; start += PARTS_AT_ONCE) {
        Mix parts[PARTS_AT_ONCE];
        [[unroll]] for (uint i = 0; i < PARTS_AT_ONCE; i++) {
            const uint at = part_of(min(start + i, splits - 1), query);
            const vec4 weight = Parts(args.parts).at[at + HEAD_QUADS];
            parts[i] = Mix(Parts(args.parts).at[at + quad], weight.x, weight.y);
        }
        [[unroll]] for (uint i = 0; i < PARTS_AT_ONCE; i++) {
            if (start + i < splits) total = merged(total, parts[i]);
        }
    }
    return total;
}

void store_result(uint query, uint quad, Mix total) {
    const uint head = (row * KV_HEADS + kv_head) * GROUP + first_query + query;
    if (first_query + query >= GROUP) return;
    if (SINKS) total = merged(total, Mix(vec4(0), sink_of(head), exp(LIFT)));
    OutWords4(args.result).at[head * HEAD_QUADS + quad] = floatBitsToUint(total.values / total.sum);
}

void sync_buffers() {
    const int STORAGE = gl_StorageSemanticsBuffer | gl_StorageSemanticsShared;
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, STORAGE, gl_SemanticsAcquireRelease);
}

bool arrives_last(uint splits) {
    sync_buffers();
    if (gl_LocalInvocationID.x == 0) {
        arrived = 1 + atomicAdd(OutWords(args.arrivals).at[meeting()], 1u, gl_ScopeQueueFamily,
                                gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
        if (arrived == splits) OutWords(args.arrivals).at[meeting()] = 0;
    }
    sync_buffers();
    return arrived == splits;
}

void combine(uint split, uint splits) {
    [[unroll]] for (uint r = 0; r < OWN_QUADS; r++) {
        const uint i = r * THREADS + gl_LocalInvocationID.x, query = i / HEAD_QUADS, quad = i % HEAD_QUADS;
        if (query >= QUERIES) continue;
        const Mix total = of_subgroups(query, quad);
        if (splits == 1) {
            store_result(query, quad, total);
        } else {
            const uint at = part_of(split, query);
            Parts(args.parts).at[at + quad] = total.values;
            if (quad == 0) Parts(args.parts).at[at + HEAD_QUADS] = vec4(total.largest, total.sum, 0, 0);
        }
    }
    if (splits == 1 || !arrives_last(splits)) return;
    for (uint i = gl_LocalInvocationID.x; i < QUERIES * HEAD_QUADS; i += THREADS) {
        store_result(i / HEAD_QUADS, i % HEAD_QUADS, of_splits(splits, i / HEAD_QUADS, i % HEAD_QUADS));
    }
}
