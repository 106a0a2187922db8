// Where the parts of a cell are, as ops::CacheLayout says. The includer declares HEAD_SIZE.
//
// A `type` must be a specialization constant, KEY_TYPE or VALUE_TYPE, so that only its own branches remain.

const uint F16 = 0, BF16 = 1, Q8_0 = 2, Q4_0 = 3;

const uint PAGE_TOKENS = 16;
const uint HEAD_PAIRS = HEAD_SIZE / 2;
const uint BLOCK_PAIRS = 16;  // in a block, whose values share a scale
const uint SCALE_WORDS = CEIL_DIV(HEAD_PAIRS, 2 * BLOCK_PAIRS);

bool quantized(uint type) { return type >= Q8_0; }
uint pairs_in_word(uint type) { return type == Q4_0 ? 4 : type == Q8_0 ? 2 : 1; }
uint code_bits(uint type) { return 16 / pairs_in_word(type); }

// Where a cell's codes start, counted in units of `words` words.
uint codes_of(uint type, uint cell, uint words) {
    const uint scales_before = quantized(type) ? cell / PAGE_TOKENS * (PAGE_TOKENS * SCALE_WORDS / words) : 0;
    return cell * (HEAD_PAIRS / pairs_in_word(type) / words) + scales_before;
}

// The word that holds the scales of an even block and of the next.
uint scales_of(uint type, uint cell, uint block) {
    const uint codes_before = (cell / PAGE_TOKENS + 1) * PAGE_TOKENS * (HEAD_PAIRS / pairs_in_word(type));
    return codes_before + cell * SCALE_WORDS + block / 2;
}
