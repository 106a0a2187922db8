#include "vk/spirv.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>
#include <optional>

#include "vk/device.h"
#include "vk/error.h"

namespace vkserve::vk {
namespace {

// Numbers from the SPIR-V specification.
constexpr size_t kHeaderWords = 5;
enum Opcode : uint16_t {
    kCapability = 17,
    kTypeBool = 20,
    kTypeInt = 21,
    kTypeFloat = 22,
    kTypeVector = 23,
    kTypeMatrix = 24,
    kTypeArray = 28,
    kTypeStruct = 30,
    kTypePointer = 32,
    kConstantTrue = 41,
    kConstantFalse = 42,
    kConstant = 43,
    kConstantComposite = 44,
    kSpecConstantTrue = 48,
    kSpecConstantFalse = 49,
    kSpecConstant = 50,
    kSpecConstantComposite = 51,
    kSpecConstantOp = 52,
    kFunction = 54,
    kVariable = 59,
    kDecorate = 71,
    kMemberDecorate = 72,
    kCompositeExtract = 81,
    kAdd = 128,
    kSubtract = 130,
    kMultiply = 132,
    kDivide = 134,
    kModulo = 137,
    kLogicalOr = 166,
    kLogicalAnd = 167,
    kLogicalNot = 168,
    kSelect = 169,
    kEqual = 170,
    kNotEqual = 171,
    kGreater = 172,
    kGreaterOrEqual = 174,
    kLess = 176,
    kLessOrEqual = 178,
    kShiftRight = 194,
    kShiftLeft = 196,
    kBitwiseOr = 197,
    kBitwiseAnd = 199,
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
enum Decoration : uint8_t { kSpecId = 1, kBuiltIn = 11, kBinding = 33, kOffset = 35 };
enum Storage : uint8_t { kWorkgroup = 4, kPushConstant = 9 };
constexpr uint32_t kWorkgroupSizeBuiltIn = 25;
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

using Words = std::span<const uint32_t>;

/// An operation on unsigned integers or booleans, whose operands past the last are 0. Nothing for any other.
std::optional<uint32_t> evaluate(uint32_t operation, uint32_t a, uint32_t b, uint32_t c) {
    // clang-format off
    switch (operation) {
        case kAdd: return a + b;
        case kSubtract: return a - b;
        case kMultiply: return a * b;
        case kDivide: return b == 0 ? 0 : a / b;  // undefined, so a shader selects it away
        case kModulo: return b == 0 ? 0 : a % b;
        case kLogicalOr: case kBitwiseOr: return a | b;
        case kLogicalAnd: case kBitwiseAnd: return a & b;
        case kLogicalNot: return a == 0;
        case kSelect: return a != 0 ? b : c;
        case kEqual: return a == b;
        case kNotEqual: return a != b;
        case kGreater: return a > b;
        case kGreaterOrEqual: return a >= b;
        case kLess: return a < b;
        case kLessOrEqual: return a <= b;
        case kShiftRight: return a >> b % 32;
        case kShiftLeft: return a << b % 32;
        default: return std::nullopt;
    }
    // clang-format on
}

/// Takes a module's declarations in order.
class Reader {
public:
    explicit Reader(Words constants) : given_(constants) {}

    void read(uint32_t opcode, Words operands) {
        if (opcode == kCapability) note_capability(operands[0], interface_);
        if (opcode == kDecorate) decorate(operands[0], operands[1], operands.back());
        if (opcode == kMemberDecorate && operands[2] == kOffset) offsets_[{operands[0], operands[1]}] = operands[3];
        if (opcode >= kTypeBool && opcode <= kTypePointer) read_type(opcode, operands[0], operands.subspan(1));
        if (opcode >= kConstantTrue && opcode <= kSpecConstantOp) read_value(opcode, operands[1], operands.subspan(2));
        if (opcode == kVariable) read_variable(types_.at(operands[0]).parts[1], operands[2]);
    }

    [[nodiscard]] const Interface& interface() const { return interface_; }

private:
    struct Type {
        std::optional<uint64_t> bytes;  // unknown for what is never shared, and if a length cannot be evaluated
        uint64_t alignment = 4;
        Words parts;  // the operands after its id
    };

    static uint64_t aligned(uint64_t bytes, uint64_t alignment) {
        return (bytes + alignment - 1) / alignment * alignment;
    }

    void decorate(uint32_t id, uint32_t decoration, uint32_t value) {
        if (decoration == kBinding) interface_.descriptors = true;
        if (decoration == kBuiltIn && value == kWorkgroupSizeBuiltIn) workgroup_size_ = id;
        if (decoration != kSpecId) return;
        interface_.constants = std::max(interface_.constants, value + 1);
        if (value < given_.size()) values_[id] = given_[value];
    }

    void read_value(uint32_t opcode, uint32_t id, Words operands) {
        if (values_[id]) return;  // it is specialized
        if (opcode == kConstantTrue || opcode == kSpecConstantTrue) values_[id] = 1;
        if (opcode == kConstantFalse || opcode == kSpecConstantFalse) values_[id] = 0;
        if (opcode == kConstant || opcode == kSpecConstant) values_[id] = operands[0];
        if (opcode == kConstantComposite || opcode == kSpecConstantComposite) composites_[id] = operands;
        if (opcode == kSpecConstantOp) values_[id] = result_of(operands[0], operands.subspan(1));
        if (id != workgroup_size_) return;
        interface_.threads = 1;
        for (const uint32_t side : operands) interface_.threads *= values_[side].value_or(0);
    }

    std::optional<uint32_t> result_of(uint32_t operation, Words operands) {
        if (operation == kCompositeExtract) {
            const Words parts = composites_[operands[0]];
            return operands[1] < parts.size() ? values_[parts[operands[1]]] : std::nullopt;
        }
        std::array<uint32_t, 3> known{};
        for (size_t i = 0; i < std::min(operands.size(), known.size()); ++i) {
            const std::optional<uint32_t> value = values_[operands[i]];
            if (!value) return std::nullopt;
            known[i] = *value;
        }
        return evaluate(operation, known[0], known[1], known[2]);
    }

    Type repeated(uint32_t element, std::optional<uint32_t> count) {
        const Type& one = types_[element];
        if (!one.bytes || !count) return {};
        return {aligned(*one.bytes, one.alignment) * *count, one.alignment};
    }

    Type structure(Words members) {
        uint64_t bytes = 0;
        uint64_t alignment = 1;
        for (const uint32_t id : members) {
            const Type& member = types_[id];
            if (!member.bytes) return {};
            bytes = aligned(bytes, member.alignment) + *member.bytes;
            alignment = std::max(alignment, member.alignment);
        }
        return {aligned(bytes, alignment), alignment};
    }

    void read_type(uint32_t opcode, uint32_t id, Words operands) {
        Type type;
        if (opcode == kTypeBool) type = {4, 4};
        if (opcode == kTypePointer) type = {8, 8};
        if (opcode == kTypeInt || opcode == kTypeFloat) type = {operands[0] / 8, operands[0] / 8};
        if (opcode == kTypeVector || opcode == kTypeMatrix) type = repeated(operands[0], operands[1]);
        if (opcode == kTypeVector) type.alignment *= std::bit_ceil(operands[1]);
        if (opcode == kTypeArray) type = repeated(operands[0], values_[operands[1]]);
        if (opcode == kTypeStruct) type = structure(operands);
        type.parts = operands;
        types_[id] = type;
    }

    uint64_t bytes_of(uint32_t type) {
        const std::optional<uint64_t> bytes = types_[type].bytes;
        if (!bytes) throw Error("a shader has a variable whose size cannot be worked out");
        return *bytes;
    }

    void read_variable(uint32_t type, uint32_t storage) {
        if (storage == kWorkgroup) interface_.shared_bytes += bytes_of(type);
        if (storage != kPushConstant) return;
        const Words members = types_[type].parts;
        for (uint32_t i = 0; i < members.size(); ++i) {
            const uint32_t offset = offsets_[{type, i}];
            interface_.push_bytes = offset + static_cast<uint32_t>(bytes_of(members[i]));
            if (offset < kArgumentBytes) interface_.argument_bytes = interface_.push_bytes;
        }
    }

    Words given_;
    Interface interface_;
    uint32_t workgroup_size_ = 0;  // its id; the maps too are by id
    std::map<uint32_t, std::optional<uint32_t>> values_;
    std::map<uint32_t, Words> composites_;
    std::map<uint32_t, Type> types_;
    std::map<std::pair<uint32_t, uint32_t>, uint32_t> offsets_;  // of a struct's members
};

}  // namespace

Interface reflect(std::span<const uint32_t> spirv, std::span<const uint32_t> constants) {
    Reader reader(constants);
    for (size_t at = kHeaderWords; at < spirv.size() && (spirv[at] & 0xffff) != kFunction; at += spirv[at] >> 16) {
        reader.read(spirv[at] & 0xffff, spirv.subspan(at + 1, (spirv[at] >> 16) - 1));
    }
    Interface interface = reader.interface();
    interface.spirv_minor = spirv[1] >> 8 & 0xff;
    return interface;
}

std::string why_unfit(const Interface& interface, const Snapshot& device) {
    constexpr std::array<uint32_t, 4> kSpirvMinor{0, 3, 5, 6};  // by Vulkan's
    const Features& features = device.features;
    const auto excess = [](std::string_view what, uint64_t needed, uint64_t allowed) {
        return fmt::format("it needs {} {}, and the device allows {}", needed, what, allowed);
    };
    if ((interface.subgroups && features.subgroup_size == 0) || (interface.integer_dot && !features.integer_dot) ||
        (interface.matrices && features.matrix_shapes.empty())) {
        return "it needs a feature that is not enabled";
    }
    if (interface.spirv_minor > kSpirvMinor[std::min(device.api_minor, 3U)]) {
        return fmt::format("it is SPIR-V 1.{}, which Vulkan 1.{} does not take", interface.spirv_minor,
                           device.api_minor);
    }
    if (interface.descriptors) return "it binds a descriptor, and pipelines have none";
    if (interface.push_bytes > kPushBytes) return excess("bytes of push constants", interface.push_bytes, kPushBytes);
    if (interface.threads > device.limits.threads) return excess("threads", interface.threads, device.limits.threads);
    if (interface.threads == 0 || (interface.subgroups && interface.threads % features.subgroup_size != 0)) {
        return fmt::format("its {} threads are no whole number of subgroups", interface.threads);
    }
    if (interface.shared_bytes > device.limits.shared_bytes) {
        return excess("bytes of shared memory", interface.shared_bytes, device.limits.shared_bytes);
    }
    return "";
}

std::vector<uint32_t> with_rolled_loops(std::span<const uint32_t> spirv) {
    std::vector<uint32_t> copy(spirv.begin(), spirv.end());
    for (size_t at = kHeaderWords; at < copy.size(); at += copy[at] >> 16) {
        if ((copy[at] & 0xffff) == kLoopMerge) copy[at + 3] = kDontUnrollControl;
    }
    return copy;
}

}  // namespace vkserve::vk
