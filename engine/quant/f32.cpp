#include "engine/quant/floats.h"

namespace vkserve {
namespace {

float from_bits(uint32_t bits) { return std::bit_cast<float>(bits); }
uint32_t to_bits(float value) { return std::bit_cast<uint32_t>(value); }

using Codec = quant::Floats<uint32_t, from_bits, to_bits>;

}  // namespace

constinit const Format formats::f32{"F32", 0, 1, sizeof(uint32_t), Codec::decode, Codec::repack, Codec::invent};

}  // namespace vkserve
