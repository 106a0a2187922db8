#include "engine/gpu/trial.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <mutex>
#include <set>

#include "engine/base/child.h"
#include "engine/base/parallel.h"
#include "engine/gpu/climb.h"
#include "engine/gpu/known_answers.h"
#include "engine/gpu/opening.h"
#include "engine/gpu/settings.h"
#include "engine/gpu/wire.h"
#include "vk/error.h"

namespace vkserve::gpu {

void members(Trial& trial, auto visit) {
    auto& [device, profile, ladder, first_step, keys, ops, one_at_a_time] = trial;
    visit(device, profile, ladder, first_step, keys, ops, one_at_a_time);
}

namespace {

constexpr ChildRole kTrialRole{"vkserve-trial", "VKSERVE_PARENT"};

enum class Event : uint8_t { kBegun, kEnded, kPassed, kFailed, kFailedForNow, kGaveUp, kFinished };

struct Report {
    Event event;
    uint32_t item = kNoItem;
    std::string text;

    [[nodiscard]] bool is_failure() const { return event == Event::kFailed || event == Event::kFailedForNow; }
};

void members(Report& report, auto visit) { visit(report.event, report.item, report.text); }

/// Does a trial's work, and says what it is about to do so that a crash can be blamed.
class Examiner {
public:
    Examiner(const Trial& trial, Executor& executor, std::function<void(const Report&)> listener)
        : trial_(trial), executor_(executor), listener_(std::move(listener)) {
        executor_.pipelines().watch(&used_);
    }
    ~Examiner() { executor_.pipelines().watch(nullptr); }

    void run() {
        executor_.set_ladder(trial_.ladder);
        if (trial_.keys.empty()) {
            climb_steps();
        } else if (build_keys()) {
            test_keys();
        }
    }

private:
    void report(const Report& report) {
        const std::scoped_lock lock(mutex_);
        failed_ = failed_ || report.is_failure();
        listener_(report);
    }

    /// A lack of memory is no kernel's fault, and is passed on, unless it may be the driver's word for a failed build.
    bool attempt(uint32_t item, const std::function<void()>& work) {
        report({Event::kBegun, item});
        try {
            work();
        } catch (const vk::OutOfDeviceMemory&) {
            throw;
        } catch (const vk::OutOfHostMemory& error) {
            report({Event::kFailedForNow, item, error.what()});
            return false;
        } catch (const std::bad_alloc&) {
            throw;
        } catch (const std::exception& error) {
            report({Event::kFailed, item, error.what()});
            return false;
        }
        report({Event::kEnded, item});
        return true;
    }

    void climb_steps() {
        for (uint32_t item = trial_.first_step; item < kSteps; ++item) {
            const auto step = static_cast<Step>(item);
            if (!nominated(step, executor_.snapshot(), executor_.ladder())) continue;
            if (!attempt(item, [&] { climb(executor_, step); })) return;
            report({Event::kPassed, item, wire::encode(executor_.ladder())});
            executor_.save_kernels();
        }
    }

    bool build_keys() {
        const auto build = [&](size_t item) { attempt(item, [&] { executor_.pipelines().add(trial_.keys[item]); }); };
        for (size_t item = 0; trial_.one_at_a_time && item < trial_.keys.size(); ++item) build(item);
        if (!trial_.one_at_a_time) parallel_for(trial_.keys.size(), build);
        executor_.save_kernels();
        return !failed_;
    }

    void test_keys() {
        for (const std::vector<uint32_t>& op : trial_.ops) {
            if (!test_op(op)) return;
        }
        for (uint32_t item = 0; item < trial_.keys.size(); ++item) {
            if (!passed_.contains(item)) report({Event::kPassed, item, std::string(kOnlyBuilt)});
        }
    }

    bool test_op(std::span<const uint32_t> items) {
        std::vector<PipelineKey> keys;
        for (const uint32_t item : items) keys.push_back(trial_.keys[item]);
        bool needed = false;  // by this key, or by one before it that has no case of its own
        for (size_t i = 0; i < keys.size(); ++i) {
            needed = needed || !passed_.contains(items[i]);
            const auto known = needed ? known_answer_for(keys[i], keys, trial_.ladder) : std::nullopt;
            if (!known) continue;
            if (!attempt(items[i], [&] { test(*known); })) return false;
            needed = false;
        }
        return true;
    }

    void test(const KnownAnswer& known) {
        used_.clear();
        const Executor::MemoryMark memory = executor_.mark_memory();
        try {
            expect_known_answer(executor_, known);
        } catch (const BufferTooLarge&) {
            used_.clear();  // the case does not fit this device, which is no fault of the kernel
        }
        executor_.release_memory(memory);
        for (uint32_t item = 0; item < trial_.keys.size(); ++item) {
            if (used_.contains(trial_.keys[item]) && passed_.insert(item).second) report({Event::kPassed, item});
        }
    }

    const Trial& trial_;
    Executor& executor_;
    std::function<void(const Report&)> listener_;
    std::mutex mutex_;
    bool failed_ = false;
    std::set<uint32_t> passed_;
    std::set<PipelineKey> used_;  // by the latest case
};

/// What the reports so far add up to.
struct Record {
    void add(const Report& report) {
        if (report.event == Event::kBegun) under_way.insert(report.item);
        if (report.event == Event::kEnded || report.is_failure()) under_way.erase(report.item);
        if (report.event == Event::kPassed) outcome.passed[report.item] = report.text;
        if (report.is_failure()) outcome.failed[report.item] = report.text;
        if (report.event == Event::kFailedForNow) outcome.lasting = false;
        if (report.event == Event::kGaveUp) obstacle = report.text;
        finished = report.event == Event::kFinished;
    }

    void blame(Child::End end, std::chrono::milliseconds patience) {
        if (!outcome.failed.empty()) return;  // the next trial will show the rest again
        std::string reason = "the driver ended the process";
        if (end.signal != 0) reason = fmt::format("the driver crashed ({})", strsignal(end.signal));
        if (end.signal == SIGKILL) reason = "the trial was killed";
        if (end.silent) reason = fmt::format("the driver hung for {:g} s", static_cast<double>(patience.count()) / 1e3);
        if (under_way.empty()) under_way.insert(kNoItem);
        for (const uint32_t item : under_way) outcome.failed[item] = reason;
        outcome.shared_blame = under_way.size() > 1;
        outcome.lasting = end.silent || end.signal != SIGKILL;
    }

    Outcome outcome;
    std::set<uint32_t> under_way;
    std::string obstacle;
    bool finished = false;
};

/// Whether the child's end would condemn the whole device, although it shows nothing of the kind. It may have lacked
/// the memory that its parent holds, or the device may not take a second process.
bool condemns_unfairly(const Trial& trial, const Outcome& outcome) {
    return std::ranges::any_of(outcome.failed, [&](const auto& failure) {
        const uint32_t item = failure.first;
        if (item == kNoItem) return !outcome.lasting || !trial.keys.empty();
        const char* rung = trial.keys.empty() ? rung_of(static_cast<Step>(item)) : rung_of(trial.keys[item]);
        return !outcome.lasting && std::string_view(rung) == rungs::kBaseline;
    });
}

/// Throws if the child could not do the work, through no fault of a kernel.
Outcome run_in_child(const Trial& trial, std::chrono::milliseconds patience) {
    Child child(kTrialRole, {}, patience);
    if (!child.receive()) fail("the process did not start");
    child.send(wire::encode(spdlog::should_log(spdlog::level::debug)));
    child.send(wire::encode(trial));
    Record record;
    while (!record.finished) {
        const std::optional<std::string> message = child.receive();
        if (!message) {
            record.blame(child.stop(), patience);
            break;
        }
        record.add(wire::decode<Report>(*message));
    }
    if (!record.obstacle.empty()) fail("{}", record.obstacle);
    if (condemns_unfairly(trial, record.outcome)) fail("{}", record.outcome.failed.begin()->second);
    return record.outcome;
}

/// The device is never closed, which may hang after a fault.
[[noreturn]] void serve_parent() {
    const auto tell = [](const Report& report) { parent::send(wire::encode(report)); };
    std::unique_ptr<Executor> executor;
    bool first_to_open = false;
    try {
        parent::send("started");
        spdlog::set_level(wire::decode<bool>(parent::receive().value()) ? spdlog::level::debug : spdlog::level::err);
        spdlog::set_pattern("%H:%M:%S.%e %l: in the trial: %v");
        const std::string request = parent::receive().value();
        const auto trial = wire::decode<Trial>(request);
        first_to_open = trial.keys.empty();
        executor = open_untried(trial.device, trial.profile);
        Examiner(trial, *executor, tell).run();
    } catch (const vk::OutOfDeviceMemory& error) {
        tell({Event::kGaveUp, kNoItem, error.what()});
    } catch (const vk::Error& error) {
        // A device that the parent has open may just not take a second process.
        tell({first_to_open ? Event::kFailed : Event::kGaveUp, kNoItem, error.what()});
    } catch (const std::exception& error) {
        tell({Event::kGaveUp, kNoItem, error.what()});
    }
    tell({Event::kFinished});
    std::_Exit(EXIT_SUCCESS);
}

// A child's way in. It comes before main(), so it is there in every program that can open a device, tests included.
// What a trial uses must therefore have no global variable that is initialised by running code.
[[gnu::constructor]] void enter_if_child() {
    if (parent::attach(kTrialRole)) serve_parent();
}

}  // namespace

Outcome run_trial(const Trial& trial, const vk::Snapshot& device, Executor* own) {
    const std::chrono::milliseconds patience = wait_limit(device);
    try {
        return run_in_child(trial, patience);
    } catch (const Error& error) {
        spdlog::warn("trying kernels in this process, which a faulty driver can crash, as another cannot: {}",
                     error.what());
    }
    const std::unique_ptr<Executor> opened = own == nullptr ? open_untried(trial.device, trial.profile) : nullptr;
    Executor& executor = own == nullptr ? *opened : *own;
    Record record;
    Examiner(trial, executor, [&](const Report& report) { record.add(report); }).run();
    executor.set_ladder(trial.ladder);
    executor.set_tuning({});
    return record.outcome;
}

}  // namespace vkserve::gpu
