// The settings of a row of ops::Sample.
struct Draw {
    float temperature;
    uint top_k;
    float top_p, min_p, repeat_penalty, frequency_penalty, presence_penalty;
    uint key_low, key_high, first_bias, bias_count, first_recent, recent_count, slot, first_mask, mask_words;
};
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Draws { Draw at[]; };
