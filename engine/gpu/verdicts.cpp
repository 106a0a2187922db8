#include "engine/gpu/verdicts.h"

#include <fmt/ranges.h>
#include <link.h>
#include <spdlog/spdlog.h>
#include <xxhash.h>

#include <algorithm>
#include <bit>
#include <set>

#include "engine/gpu/climb.h"
#include "engine/gpu/known_answers.h"
#include "engine/gpu/settings.h"
#include "engine/gpu/trial.h"
#include "engine/gpu/wire.h"

namespace vkserve::gpu {
namespace {

constexpr size_t kMostVerdicts = 8192;  // in a file; past that it starts afresh
constexpr std::string_view kLadderSubject = "ladder";

struct Entry {
    uint64_t subject;
    std::string verdict;
};

void members(Entry& entry, auto visit) { visit(entry.subject, entry.verdict); }

uint64_t hash_of(std::string_view bytes, uint64_t seed) {
    return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

/// The host's code has as much say in a kernel's result as its shader. It is read from memory, as /proc/self/exe may
/// be the dynamic loader. Android may list that loader first, so the program is the object that holds this function.
uint64_t program_hash() {
    const auto hash_if_program = [](dl_phdr_info* program, size_t /*size*/, void* result) {
        const std::span segments(program->dlpi_phdr, program->dlpi_phnum);
        const uintptr_t here = reinterpret_cast<uintptr_t>(&program_hash) - program->dlpi_addr;
        const auto holds_here = [here](const auto& segment) {
            return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
        };
        if (std::ranges::none_of(segments, holds_here)) return 0;
        uint64_t& hash = *static_cast<uint64_t*>(result);
        for (const auto& segment : segments) {
            if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) continue;
            const auto* start = std::bit_cast<const char*>(program->dlpi_addr + segment.p_vaddr);
            hash = hash_of({start, segment.p_filesz}, hash);
        }
        return 1;
    };
    uint64_t hash = 0;
    dl_iterate_phdr(hash_if_program, &hash);
    return hash;
}

/// A message from the validation layer fails a kernel too, and so do the wait limit and a twin that differs.
uint64_t seed_for(const std::string& profile, const vk::Snapshot& device, bool deterministic) {
    static const uint64_t program = program_hash();
    return hash_of(fmt::format("{} {} {} {} {} {}", profile, device.limits.groups, device.limits.allocation_bytes,
                               validation_wanted(), wait_limit(device).count(), deterministic),
                   program);
}

std::map<uint64_t, std::string> read_all(PipelineFile& file) {
    const std::vector<std::byte> bytes = file.load();
    std::map<uint64_t, std::string> all;
    if (bytes.empty()) return all;
    for (Entry& entry : wire::decode<std::vector<Entry>>({reinterpret_cast<const char*>(bytes.data()), bytes.size()})) {
        all.emplace(entry.subject, std::move(entry.verdict));
    }
    return all;
}

/// The pipelines of each op at each size, without repeats.
std::vector<std::vector<PipelineKey>> keys_of(const Executor& executor, const std::vector<ops::Op>& largest) {
    std::set<std::vector<PipelineKey>> all;
    const Tuning none;
    const auto add = [&](const ops::Op& op) {
        Lowering lowering(executor.snapshot(), executor.ladder(), none, 0);
        lowering.add(op);
        std::vector<PipelineKey> keys;
        for (const Stage& stage : std::move(lowering).stages()) {
            for (const Launch& one : stage.launches) {
                if (std::ranges::count(keys, one.pipeline) == 0) keys.push_back(one.pipeline);
            }
        }
        all.insert(std::move(keys));
    };
    for (const ops::Op& op : largest) {
        add(op);
        std::ranges::for_each(smaller_variants(op), add);
    }
    return {all.begin(), all.end()};
}

std::string describe(const PipelineKey& key) {
    return fmt::format("{}{}{} ({})", key.shader, key.format.empty() ? "" : " for ", key.format,
                       fmt::join(key.constants, " "));
}

void reject(Executor& executor, const Rejection& rejection) {
    Ladder ladder = executor.ladder();
    if (rejection.rung == rungs::kOneRowProduct) ladder.one_row = false;
    if (rejection.rung == rungs::kTiledProduct) ladder.tiled_product = false;
    if (rejection.rung == rungs::kSubgroupAttention) ladder.subgroup_attention = false;
    if (rejection.rung == rungs::kMatrixProduct) ladder.matrix_products.clear();
    if (rejection.rung == rungs::kMatrixExperts) ladder.matrix_experts = false;
    if (rejection.rung == rungs::kMatrixAttention) ladder.matrix_attention.reset();
    if (rejection.rung == rungs::kDecodeAttention) ladder.decode_attention.reset();
    if (rejection.rung == rungs::kFastDelta) ladder.fast_delta = false;
    ladder.rejected.push_back(rejection);
    executor.set_ladder(ladder);
}

}  // namespace

Verdicts::Verdicts(const vk::Instance& instance, vk::Snapshot device, std::string name, std::string profile,
                   bool deterministic)
    : device_(std::move(device)),
      name_(std::move(name)),
      profile_(std::move(profile)),
      deterministic_(deterministic),
      file_(pipeline_folder(), pipeline_identity(instance, device_), PipelineFile::kMaxBytes, kVerdictsFile),
      seed_(seed_for(profile_, device_, deterministic)),
      known_(read_all(file_)) {}

Ladder Verdicts::climb(Climb when) {
    const std::optional<std::string> known = find(kLadderSubject);
    if (known && when == Climb::kOnce) return wire::decode<Ladder>(*known);
    Trial trial{.device = name_, .profile = profile_, .ladder = {.deterministic = deterministic_}};
    bool lasting = true;
    while (trial.first_step < kSteps) {
        const Outcome outcome = run_trial(trial, device_, nullptr);
        if (!outcome.passed.empty()) trial.ladder = wire::decode<Ladder>(outcome.passed.rbegin()->second);
        if (outcome.failed.empty()) break;
        const auto& [item, reason] = *outcome.failed.begin();
        const Step step = item == kNoItem ? Step::kBaseline : static_cast<Step>(item);
        if (step == Step::kBaseline) return {.rejected = {{rungs::kBaseline, reason}}};
        if (step != Step::kSubnormalProduct) trial.ladder.rejected.push_back({rung_of(step), reason});
        lasting = lasting && outcome.lasting;
        trial.first_step = item + 1;
    }
    note(kLadderSubject, wire::encode(trial.ladder), lasting);
    save();
    return trial.ladder;
}

void Verdicts::prove(Executor& executor, const std::vector<ops::Op>& largest) {
    while (executor.ladder().has_baseline()) {
        const std::vector<OpKeys> ops = keys_of(executor, largest);
        if (const auto failure = first_failure(ops)) {
            reject(executor, *failure);
            continue;
        }
        const std::vector<OpKeys> untried = with_unknown_keys(ops);
        if (untried.empty()) {
            warn_of_untested(ops);
            return;
        }
        try_ops(executor, untried, false);
        save();
        executor.pipelines().reload();
    }
}

std::optional<Rejection> Verdicts::first_failure(std::span<const OpKeys> ops) const {
    for (const OpKeys& op : ops) {
        for (const PipelineKey& key : op) {
            const std::string verdict = find(wire::encode(key)).value_or("");
            if (verdict.empty() || verdict == kOnlyBuilt) continue;
            return Rejection{rung_of(key), fmt::format("{}: {}", describe(key), verdict)};
        }
    }
    return std::nullopt;
}

void Verdicts::warn_of_untested(std::span<const OpKeys> ops) const {
    std::set<PipelineKey> keys;
    for (const OpKeys& op : ops) keys.insert(op.begin(), op.end());
    for (const PipelineKey& key : keys) {
        if (find(wire::encode(key)) == kOnlyBuilt)
            spdlog::warn("no known-answer case runs the kernel {}", describe(key));
    }
}

/// Just enough of them to hold every such key.
std::vector<Verdicts::OpKeys> Verdicts::with_unknown_keys(std::span<const OpKeys> ops) const {
    std::vector<OpKeys> chosen;
    std::set<PipelineKey> unknown;
    for (const OpKeys& op : ops) {
        const size_t before = unknown.size();
        for (const PipelineKey& key : op) {
            if (!find(wire::encode(key))) unknown.insert(key);
        }
        if (unknown.size() > before) chosen.push_back(op);
    }
    return chosen;
}

// Every call gives a verdict on a key that had none, or fails a key.
void Verdicts::try_ops(Executor& executor, std::span<const OpKeys> ops, bool one_at_a_time) {
    Trial trial{.device = name_, .profile = profile_, .ladder = executor.ladder(), .one_at_a_time = one_at_a_time};
    std::map<PipelineKey, uint32_t> items;
    for (const OpKeys& op : ops) {
        trial.ops.emplace_back();
        for (const PipelineKey& key : op) {
            const auto [entry, is_new] = items.emplace(key, items.size());
            if (is_new) trial.keys.push_back(key);
            trial.ops.back().push_back(entry->second);
        }
    }
    spdlog::info("trying {} kernels on {} for the first time", trial.keys.size(), name_);
    const Outcome outcome = run_trial(trial, device_, &executor);
    for (const auto& [item, remark] : outcome.passed) note(wire::encode(trial.keys[item]), remark, true);
    if (outcome.shared_blame) {
        const auto suspect = [&](const PipelineKey& key) { return outcome.failed.contains(items.at(key)); };
        std::vector<OpKeys> suspects(ops.begin(), ops.end());
        std::erase_if(suspects, [&](const OpKeys& op) { return std::ranges::none_of(op, suspect); });
        try_ops(executor, suspects, true);
        return;
    }
    for (const auto& [item, reason] : outcome.failed) {
        const PipelineKey& key = trial.keys.at(item);
        note(wire::encode(key), reason, outcome.lasting && std::string_view(rung_of(key)) != rungs::kBaseline);
    }
}

std::optional<std::string> Verdicts::find(std::string_view subject) const {
    const auto found = known_.find(hash_of(subject, seed_));
    return found == known_.end() ? std::nullopt : std::optional(found->second);
}

void Verdicts::note(std::string_view subject, const std::string& verdict, bool lasting) {
    const uint64_t hash = hash_of(subject, seed_);
    known_[hash] = verdict;
    if (lasting) keeping_[hash] = verdict;
}

// The file is read again, since another process may have added to it.
void Verdicts::save() {
    std::map<uint64_t, std::string> all = read_all(file_);
    if (all.size() > kMostVerdicts) all.clear();
    for (const auto& [hash, verdict] : keeping_) all[hash] = verdict;
    std::vector<Entry> entries;
    entries.reserve(all.size());
    for (auto& [hash, verdict] : all) entries.push_back({hash, std::move(verdict)});
    const std::string bytes = wire::encode(entries);
    file_.replace(std::as_bytes(std::span(bytes)));
}

}  // namespace vkserve::gpu
