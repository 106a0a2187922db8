#include "vk/spirv.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "vk/device.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

// Numbers from the SPIR-V specification.
constexpr size_t kHeaderWords = 5;
enum Opcode : uint16_t {
    kCapability = 17,
    kTypeInt = 21,
    kTypeFloat = 22,
    kTypeStruct = 30,
    kTypePointer = 32,
    kDecorate = 71,
    kMemberDecorate = 72,
    kLoopMerge = 246,
};
enum Capability : uint16_t {
    kShader = 1,
    kFloat16 = 9,
    kGroupNonUniform = 61,
    kGroupNonUniformVote = 62,
    kGroupNonUniformShuffle = 65,
    kVulkanMemoryModel = 5345,
    kPhysicalStorageBufferAddresses = 5347,
    kDotProductInput4x8BitPacked = 6018,
    kDotProduct = 6019,
    kCooperativeMatrix = 6022,
};
constexpr uint32_t kSpecIdDecoration = 1;
constexpr uint32_t kOffsetDecoration = 35;
constexpr uint32_t kPushConstantStorage = 9;
constexpr uint32_t kDontUnrollControl = 2;

void note_capability(uint32_t capability, Interface& interface) {
    switch (capability) {
        case kShader:
        case kPhysicalStorageBufferAddresses:
            break;
        case kGroupNonUniform:
        case kGroupNonUniformVote:
        case kGroupNonUniformShuffle:
            interface.subgroups = true;
            break;
        case kDotProductInput4x8BitPacked:
        case kDotProduct:
            interface.integer_dot = true;
            break;
        case kFloat16:
        case kVulkanMemoryModel:
        case kCooperativeMatrix:
            interface.matrices = interface.subgroups = true;
            break;
        default:
            throw Error(fmt::format("a shader needs SPIR-V capability {}, which is never enabled", capability));
    }
}

}  // namespace

Interface reflect(std::span<const uint32_t> spirv) {
    Interface interface;
    // By type id. Arguments are 4-byte scalars and 8-byte addresses, so all other types count as the latter.
    std::map<uint32_t, uint32_t> scalar_bytes;
    std::map<uint32_t, std::pair<uint32_t, uint32_t>> last_argument;  // its number and its offset
    std::map<uint32_t, uint32_t> struct_bytes;
    for (size_t at = kHeaderWords; at < spirv.size(); at += spirv[at] >> 16) {
        const auto operands = spirv.subspan(at + 1, (spirv[at] >> 16) - 1);
        switch (spirv[at] & 0xffff) {
            case kCapability:
                note_capability(operands[0], interface);
                break;
            case kDecorate:
                if (operands[1] == kSpecIdDecoration) {
                    interface.constants = std::max(interface.constants, operands[2] + 1);
                }
                break;
            case kMemberDecorate:
                if (operands[2] == kOffsetDecoration && operands[3] < kArgumentBytes) {
                    last_argument[operands[0]] = {operands[1], operands[3]};
                }
                break;
            case kTypeInt:
            case kTypeFloat:
                scalar_bytes[operands[0]] = operands[1] / 8;
                break;
            case kTypeStruct: {
                const auto [member, offset] = last_argument[operands[0]];
                struct_bytes[operands[0]] = offset + (scalar_bytes.contains(operands[1 + member]) ? 4 : 8);
                break;
            }
            case kTypePointer:
                if (operands[1] == kPushConstantStorage && struct_bytes.contains(operands[2])) {
                    // A struct among the arguments has such a pointer too.
                    interface.argument_bytes = std::max(interface.argument_bytes, struct_bytes[operands[2]]);
                }
                break;
            default:
                break;
        }
    }
    return interface;
}

std::vector<uint32_t> with_rolled_loops(std::span<const uint32_t> spirv) {
    std::vector<uint32_t> copy(spirv.begin(), spirv.end());
    for (size_t at = kHeaderWords; at < copy.size(); at += copy[at] >> 16) {
        if ((copy[at] & 0xffff) == kLoopMerge) copy[at + 3] = kDontUnrollControl;
    }
    return copy;
}

}  // namespace vkserve::vk
