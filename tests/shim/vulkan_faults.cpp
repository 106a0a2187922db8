// A library for LD_PRELOAD that makes a sound Vulkan driver faulty. tests/faults.py lists the faults.

#include <dlfcn.h>
#include <unistd.h>
#include <vulkan/vulkan.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#define REAL(function) reinterpret_cast<PFN_##function>(dlsym(RTLD_NEXT, #function))

namespace {

using Words = std::vector<uint32_t>;
using Milliseconds = std::chrono::duration<double, std::milli>;

std::optional<std::string> setting(const std::string& name) {
    const char* all = std::getenv("VULKAN_FAULTS");
    std::istringstream words(all != nullptr ? all : "");
    for (std::string word; words >> word;) {
        if (word.starts_with(name + "=")) return word.substr(name.size() + 1);
    }
    return std::nullopt;
}

/// 0 if it is not set.
uint64_t number(const std::string& name) { return std::stoull(setting(name).value_or("0")); }

bool counting() { return !setting("after") || std::filesystem::exists(*setting("after")); }

void note(const std::string& event) {
    if (const auto path = setting("log")) std::ofstream(*path, std::ios::app) << getpid() << ' ' << event << '\n';
}

[[noreturn]] void hang() {
    while (true) pause();
}

/// Calls `edit` with the operation and the words of each instruction.
Words edited(Words spirv, auto edit) {
    for (size_t at = 5; at < spirv.size(); at += spirv[at] >> 16) edit(spirv[at] & 0xffff, &spirv[at]);
    return spirv;
}

/// Passes each result of UnpackHalf2x16 through QuantizeToF16, which flushes subnormal values.
Words flushing_halves(const Words& spirv) {
    constexpr uint32_t kExtended = 12;
    constexpr uint32_t kUnpackHalves = 62;
    constexpr uint32_t kQuantize = 116;
    constexpr size_t kIdBound = 3;
    Words result(spirv.begin(), spirv.begin() + 5);
    edited(spirv, [&](uint32_t operation, uint32_t* words) {
        const bool unpacks = operation == kExtended && words[4] == kUnpackHalves;
        const uint32_t id = unpacks ? std::exchange(words[2], result[kIdBound]++) : 0;
        result.insert(result.end(), words, words + (words[0] >> 16));
        if (unpacks) result.insert(result.end(), {(4 << 16) | kQuantize, words[1], id, words[2]});
    });
    return result;
}

Words read_words(const std::filesystem::path& path) {
    Words words(std::filesystem::file_size(path) / 4);
    std::ifstream(path).read(reinterpret_cast<char*>(words.data()), std::ssize(words) * 4);
    return words;
}

/// That of the file among the built shaders, which may differ in the hints on its loops.
std::string name_of(const Words& spirv) {
    const auto clear_hint = [](uint32_t operation, uint32_t* words) {
        constexpr uint32_t kLoopMerge = 246;
        if (operation == kLoopMerge) words[3] = 0;
    };
    for (const auto& file : std::filesystem::directory_iterator(SHADER_FOLDER)) {
        if (file.path().extension() != ".spv" || file.file_size() != spirv.size() * 4) continue;
        if (edited(read_words(file.path()), clear_hint) == edited(spirv, clear_hint)) return file.path().stem();
    }
    return "unknown";
}

struct Kernel {
    std::string name;
    Words constants;

    [[nodiscard]] bool suffers(const std::string& fault) const {
        const auto target = setting(fault);
        if (!target) return false;
        const size_t at = target->find('@');
        return name.starts_with(target->substr(0, at)) &&
               (at == std::string::npos || std::ranges::count(constants, std::stoul(target->substr(at + 1))) > 0);
    }
};

struct State {
    std::mutex mutex;
    std::map<VkShaderModule, Words> modules;
    std::map<VkPipeline, Kernel> pipelines;
    std::map<VkCommandBuffer, std::vector<Kernel>> bound;
    std::map<VkCommandBuffer, std::vector<std::string>> dispatches;  // the kernel and the workgroups of each
    std::map<const void*, uint32_t> ordinals;                        // of devices and their queues, from 0
    uint32_t devices = 0;
    uint64_t submits = 0;
    uint64_t allocations = 0;
    uint64_t allocated_bytes = 0;
    bool lost = false;
    bool stalled = false;
};
State& state = *new State;  // outlives the program's own static objects

/// The work's command buffers that run no kernel with this fault.
std::vector<VkCommandBuffer> spared_by(const std::string& fault, const VkSubmitInfo& work) {
    const std::scoped_lock lock(state.mutex);
    std::vector buffers(work.pCommandBuffers, work.pCommandBuffers + work.commandBufferCount);
    std::erase_if(buffers, [&](VkCommandBuffer buffer) {
        return std::ranges::any_of(state.bound[buffer], [&](const Kernel& kernel) { return kernel.suffers(fault); });
    });
    return buffers;
}

void note_dispatches(VkQueue queue, const VkSubmitInfo& work) {
    const std::scoped_lock lock(state.mutex);
    for (uint32_t i = 0; i < work.commandBufferCount; ++i) {
        for (const std::string& dispatch : state.dispatches[work.pCommandBuffers[i]]) {
            note("ran " + std::to_string(state.ordinals.at(queue)) + ' ' + dispatch);
        }
    }
}

bool runs_kernel_with(const std::string& fault, const VkSubmitInfo& work) {
    return spared_by(fault, work).size() < work.commandBufferCount;
}

VkResult submit_unskipped(VkQueue queue, VkSubmitInfo work, VkFence fence) {
    const std::vector<VkCommandBuffer> buffers = spared_by("skip", work);
    work.commandBufferCount = buffers.size();
    work.pCommandBuffers = buffers.data();
    return REAL(vkQueueSubmit)(queue, 1, &work, fence);
}

/// Runs the work to its end, to see how much processor time it takes. That does not grow on a busy machine.
VkResult submit_under_watchdog(VkDevice device, VkQueue queue, const VkSubmitInfo& work, VkFence fence) {
    const std::clock_t start = std::clock();
    const VkResult result = REAL(vkQueueSubmit)(queue, 1, &work, fence);
    if (result == VK_SUCCESS) REAL(vkWaitForFences)(device, 1, &fence, VK_TRUE, UINT64_MAX);
    const double taken = 1e3 * static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
    note("took " + std::to_string(taken));
    state.lost = taken > static_cast<double>(number("watchdog"));
    return result;
}

VkDevice queue_owner = nullptr;
PFN_vkGetPhysicalDeviceProperties2 real_properties = nullptr;
PFN_vkGetPhysicalDeviceMemoryProperties2 real_memory = nullptr;

template <typename T>
T* find_link(void* head, VkStructureType type) {
    auto* link = static_cast<VkBaseOutStructure*>(head);
    while (link != nullptr && link->sType != type) link = link->pNext;
    return reinterpret_cast<T*>(link);
}

void hardware_properties(VkPhysicalDevice device, VkPhysicalDeviceProperties2* head) {
    real_properties(device, head);
    auto* v13 =
        find_link<VkPhysicalDeviceVulkan13Properties>(head, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES);
    if (v13 != nullptr) v13->integerDotProduct4x8BitPackedSignedAccelerated = VK_TRUE;
}

void invented_budget(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2* head) {
    real_memory(device, head);
    auto* budget = find_link<VkPhysicalDeviceMemoryBudgetPropertiesEXT>(
        head, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    if (budget == nullptr) return;
    std::ranges::fill(budget->heapBudget, number("budget"));
    std::ranges::fill(budget->heapUsage, number("usage"));
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): Vulkan's names are not in our style.

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
    const PFN_vkVoidFunction real = REAL(vkGetInstanceProcAddr)(instance, name);
    if (setting("hardware") && std::strcmp(name, "vkGetPhysicalDeviceProperties2KHR") == 0) {
        real_properties = reinterpret_cast<PFN_vkGetPhysicalDeviceProperties2>(real);
        return reinterpret_cast<PFN_vkVoidFunction>(hardware_properties);
    }
    if (setting("budget") && std::strcmp(name, "vkGetPhysicalDeviceMemoryProperties2KHR") == 0) {
        real_memory = reinterpret_cast<PFN_vkGetPhysicalDeviceMemoryProperties2>(real);
        return reinterpret_cast<PFN_vkVoidFunction>(invented_budget);
    }
    return real;
}

VkResult vkEnumeratePhysicalDevices(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
    if (setting("vanish") && devices != nullptr) return VK_ERROR_INITIALIZATION_FAILED;
    return REAL(vkEnumeratePhysicalDevices)(instance, count, devices);
}

void vkGetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
    REAL(vkGetPhysicalDeviceProperties)(device, properties);
    if (setting("hardware")) properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

void vkGetDeviceQueue(VkDevice device, uint32_t family, uint32_t index, VkQueue* queue) {
    REAL(vkGetDeviceQueue)(device, family, index, queue);
    queue_owner = device;
    state.ordinals[device] = state.ordinals[*queue] = state.devices++;
    if (setting("wreck")) state.lost = false;  // a new device is sound until it runs that kernel
    note("device");
}

void vkDestroyDevice(VkDevice device, const VkAllocationCallbacks* allocator) {
    if (state.lost || state.stalled) hang();
    REAL(vkDestroyDevice)(device, allocator);
}

VkResult vkAllocateMemory(VkDevice device, const VkMemoryAllocateInfo* info, const VkAllocationCallbacks* allocator,
                          VkDeviceMemory* memory) {
    if (counting() && ++state.allocations == number("refuse")) {
        *memory = reinterpret_cast<VkDeviceMemory>(uintptr_t{8});  // Vulkan lets a call that fails leave anything
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    note("allocation " + std::to_string(info->allocationSize));
    if (setting("census")) {
        note("held " + std::to_string(state.ordinals.at(device)) + ' ' + std::to_string(info->allocationSize));
    }
    state.allocated_bytes += info->allocationSize;
    return REAL(vkAllocateMemory)(device, info, allocator, memory);
}

VkResult vkCreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo* info,
                              const VkAllocationCallbacks* allocator, VkShaderModule* module) {
    const VkResult result = REAL(vkCreateShaderModule)(device, info, allocator, module);
    const std::scoped_lock lock(state.mutex);
    if (result == VK_SUCCESS) state.modules[*module].assign(info->pCode, info->pCode + info->codeSize / 4);
    return result;
}

// This and vkQueueSubmit take one item in a call, as vkserve does.
VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t /*count*/,
                                  const VkComputePipelineCreateInfo* infos, const VkAllocationCallbacks* allocator,
                                  VkPipeline* pipeline) {
    VkComputePipelineCreateInfo info = *infos;
    std::unique_lock lock(state.mutex);
    Words spirv = state.modules.at(info.stage.module);
    lock.unlock();
    const auto* constants = static_cast<const uint32_t*>(info.stage.pSpecializationInfo->pData);
    const Kernel kernel{name_of(spirv), {constants, constants + info.stage.pSpecializationInfo->dataSize / 4}};
    std::string event = "pipeline " + kernel.name;
    for (const uint32_t constant : kernel.constants) event += ' ' + std::to_string(constant);
    note(event);

    if (kernel.suffers("fail")) return VK_ERROR_UNKNOWN;
    if (kernel.suffers("crash")) std::raise(SIGSEGV);
    if (kernel.suffers("hang")) hang();
    const bool in_trial = std::getenv("VKSERVE_PARENT") != nullptr;
    if (kernel.suffers("exhaust") || (in_trial && kernel.suffers("starve"))) return VK_ERROR_OUT_OF_HOST_MEMORY;
    if (in_trial && kernel.suffers("kill")) std::raise(SIGKILL);
    if (kernel.suffers("corrupt")) {
        spirv = edited(spirv, [](uint32_t operation, uint32_t* words) {
            constexpr uint32_t kAddFloats = 129;
            constexpr uint32_t kMultiplyFloats = 133;
            if (operation == kAddFloats) words[0] += kMultiplyFloats - kAddFloats;
        });
    }
    if (kernel.suffers("replace")) spirv = read_words(setting("module").value_or(""));
    if (kernel.suffers("flush")) spirv = flushing_halves(spirv);
    const bool changed = kernel.suffers("corrupt") || kernel.suffers("flush") || kernel.suffers("replace");
    if (changed) {
        const VkShaderModuleCreateInfo module{
            .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = spirv.size() * 4, .pCode = spirv.data()};
        REAL(vkCreateShaderModule)(device, &module, nullptr, &info.stage.module);
    }
    const VkResult result = REAL(vkCreateComputePipelines)(device, cache, 1, &info, allocator, pipeline);
    if (changed) vkDestroyShaderModule(device, info.stage.module, nullptr);
    lock.lock();
    state.pipelines[*pipeline] = kernel;
    return result;
}

VkResult vkBeginCommandBuffer(VkCommandBuffer buffer, const VkCommandBufferBeginInfo* info) {
    const std::scoped_lock lock(state.mutex);
    state.bound.erase(buffer);
    state.dispatches.erase(buffer);
    return REAL(vkBeginCommandBuffer)(buffer, info);
}

void vkCmdBindPipeline(VkCommandBuffer buffer, VkPipelineBindPoint point, VkPipeline pipeline) {
    const std::scoped_lock lock(state.mutex);
    state.bound[buffer].push_back(state.pipelines.at(pipeline));
    REAL(vkCmdBindPipeline)(buffer, point, pipeline);
}

void vkCmdDispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z) {
    if (setting("census")) {
        const std::scoped_lock lock(state.mutex);
        state.dispatches[buffer].push_back(state.bound.at(buffer).back().name + ' ' + std::to_string(x * y * z));
    }
    REAL(vkCmdDispatch)(buffer, x, y, z);
}

VkResult vkQueueSubmit(VkQueue queue, uint32_t /*count*/, const VkSubmitInfo* work, VkFence fence) {
    const bool counted = counting();
    state.submits += counted ? 1 : 0;
    const auto now = [&](const std::string& fault) { return counted && state.submits == number(fault); };
    note("submit");
    note_dispatches(queue, *work);
    state.lost = state.lost || now("lose") || runs_kernel_with("wreck", *work);
    state.stalled = state.stalled || now("stall");
    if (state.lost) return VK_ERROR_DEVICE_LOST;
    if (state.stalled) return VK_SUCCESS;
    if (now("drop")) return REAL(vkQueueSubmit)(queue, 0, nullptr, fence);
    if (setting("overcommit") && state.allocated_bytes > number("overcommit")) return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    if (!setting("slow") || runs_kernel_with("slow", *work)) std::this_thread::sleep_for(Milliseconds(number("delay")));
    if (counted && setting("watchdog")) return submit_under_watchdog(queue_owner, queue, *work, fence);
    return counted ? submit_unskipped(queue, *work, fence) : REAL(vkQueueSubmit)(queue, 1, work, fence);
}

VkResult vkWaitForFences(VkDevice device, uint32_t count, const VkFence* fences, VkBool32 all, uint64_t timeout) {
    return state.lost ? VK_ERROR_DEVICE_LOST : REAL(vkWaitForFences)(device, count, fences, all, timeout);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
