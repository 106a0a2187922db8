// ops::Slide, with its count of outputs.

struct Slide {
    uint inputs, taps, stride, padding, dilation, outputs;
};

// At least `slide.inputs` on the padding: before the start, it wraps around.
uint input_of(Slide slide, uint output_index, uint tap) {
    return output_index * slide.stride + tap * slide.dilation - slide.padding;
}

// Takes the last digit, in this base, off an index.
uint take_digit(inout uint index, uint base) {
    const uint digit = index % base;
    index /= base;
    return digit;
}
