#version 450
// One round of ops::TopK. A workgroup sorts up to SHARE of a row's candidates, and passes the best k on. In the last
// round it has them all. Grid: shares, rows.
#include "lib/common.glsl"
#include "lib/bits.glsl"

layout(push_constant) uniform Args {
    Address source;
    Address candidates;  // u32 [rows][count], or absent: every column is one
    Address winners;     // u32 [rows][shares][k]
    Address values;      // of the winners, or absent
    uint width, count, k;
    GRID_SLICE;
} args;

const uint SHARE = 1024;
const uint NONE = 0xffffffffu;  // in place of a column

shared uvec2 entries[SHARE];  // the order of the value, and its column

uvec2 load_entry(uint candidate) {
    if (candidate >= args.count) return uvec2(0, NONE);
    uint column = candidate;
    if (args.candidates != Address(0)) column = Words(args.candidates).at[WORKGROUP.y * args.count + candidate];
    if (column == NONE) return uvec2(0, NONE);
    return uvec2(order_of(Words(args.source).at[WORKGROUP.y * args.width + column]), column);
}

// A bitonic network. `size` is a power of two.
void sort(uint size) {
    for (uint run = 2; run <= size; run *= 2) {
        for (uint reach = run / 2; reach > 0; reach /= 2) {
            for (uint pair = gl_LocalInvocationID.x; pair < size / 2; pair += THREADS) {
                const uint low = 2 * pair - (pair & reach - 1), high = low + reach;
                const uvec2 a = entries[low], b = entries[high];
                const bool a_wins = a.x > b.x || a.x == b.x && a.y < b.y;
                if (a_wins == ((low & run) == 0)) continue;
                entries[low] = b;
                entries[high] = a;
            }
            barrier();
        }
    }
}

void main() {
    const uint thread = gl_LocalInvocationID.x, first = WORKGROUP.x * SHARE;
    const uint size = 2u << findMSB(clamp(args.count - first, args.k, SHARE) - 1 | 1);
    for (uint i = thread; i < size; i += THREADS) entries[i] = load_entry(first + i);
    barrier();
    sort(size);
    const uint start = (WORKGROUP.y * CEIL_DIV(args.count, SHARE) + WORKGROUP.x) * args.k;
    for (uint i = thread; i < args.k; i += THREADS) {
        const uint column = entries[i].y;
        OutWords(args.winners).at[start + i] = column;
        if (args.values == Address(0)) continue;
        OutWords(args.values).at[start + i] = Words(args.source).at[WORKGROUP.y * args.width + column];
    }
}
