#include "engine/selftest/selftest.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <cctype>
#include <deque>
#include <limits>
#include <set>

#include "engine/base/error.h"
#include "engine/base/parallel.h"
#include "engine/ops/cases/trial.h"
#include "engine/ops/reference.h"

namespace vkserve::selftest {
namespace {

// Cases go in batches, so that their pipelines and their reference results can be made on all cores.
// The host holds about five copies of a batch's data.
constexpr uint64_t kBatchBytes = uint64_t{32} << 20;
constexpr size_t kBatchCases = 512;
constexpr int kMostReopenings = 5;

bool has_word(std::string_view text, std::string_view word) {
    const auto continues = [&](size_t i) {
        return i < text.size() && (std::isalnum(static_cast<unsigned char>(text[i])) != 0 || text[i] == '_');
    };
    for (size_t at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) {
        if ((at == 0 || !continues(at - 1)) && !continues(at + word.size())) return true;
    }
    return false;
}

/// A case whose data are on the subject and on the reference.
class StagedCase {
public:
    StagedCase(const ops::Case& test, Subject& subject) : test_(test), subject_(subject), actual_(subject.executor()) {
        note_failure([&] {
            op_ = test.stage(actual_);
            variants_ = subject.plan(op_);
        });
    }

    [[nodiscard]] uint64_t bytes() const { return actual_.bytes(); }

    /// Does not touch the subject.
    void run_reference() {
        note_failure([&] { expected_.run(test_.stage(expected_)); });
    }

    /// Returns false, and skips the other variants, if the device has failed.
    bool run(const std::function<void(const Run&)>& report) {
        if (!failure_.empty()) {
            report({test_, {}, thrown(failure_)});
            return subject_.works();
        }
        return std::ranges::all_of(variants_, [&](const Variant& variant) {
            spdlog::debug("{} {}, on {}", test_.op, test_.name, variant.rung);
            const ops::CaseResult result = attempt(variant);
            report({test_, variant, result});
            return result.passed() || subject_.works();
        });
    }

private:
    [[nodiscard]] ops::CaseResult thrown(std::string message) const {
        return {std::numeric_limits<double>::infinity(), test_.tolerance, std::move(message)};
    }

    void note_failure(const std::function<void()>& step) {
        try {
            if (failure_.empty()) step();
        } catch (const std::exception& error) {
            failure_ = error.what();
        }
    }

    ops::CaseResult attempt(const Variant& variant) {
        try {
            subject_.select(op_, variant);
            std::string problem = actual_.run(op_);
            return {test_.measure(actual_, expected_), test_.tolerance, std::move(problem)};
        } catch (const std::exception& error) {
            return thrown(error.what());
        }
    }

    const ops::Case& test_;
    Subject& subject_;
    std::unique_ptr<ops::Executor> reference_ = ops::make_reference_executor();
    ops::Trial expected_{*reference_};
    ops::Trial actual_;
    ops::Op op_;
    std::vector<Variant> variants_;
    std::string failure_;
};

/// Takes the cases that it has run off the front of `cases`. Returns false if the device has failed.
bool run_batch(std::span<const ops::Case>& cases, Subject& subject, const std::function<void(const Run&)>& report) {
    std::deque<StagedCase> batch;
    for (uint64_t bytes = 0; bytes < kBatchBytes && batch.size() < std::min(cases.size(), kBatchCases);) {
        bytes += batch.emplace_back(cases[batch.size()], subject).bytes();
    }
    subject.build_planned();
    parallel_for(batch.size(), [&](size_t i) { batch[i].run_reference(); });
    for (StagedCase& staged : batch) {
        cases = cases.subspan(1);
        if (!staged.run(report)) return false;
    }
    return true;
}

}  // namespace

std::vector<std::string> op_names() {
    std::set<std::string> names;
    for (const ops::Case& test : ops::all_cases()) names.insert(test.op);
    return {names.begin(), names.end()};
}

std::vector<ops::Case> select_cases(const Selection& selection) {
    const auto takes = [](const std::vector<std::string>& list, const auto& matches) {
        return list.empty() || std::ranges::any_of(list, matches);
    };
    std::vector<ops::Case> cases = ops::all_cases();
    std::erase_if(cases, [&](const ops::Case& test) {
        return !takes(selection.ops, [&](const auto& op) { return op == test.op; }) ||
               !takes(selection.formats, [&](const auto& format) { return has_word(test.name, format); }) ||
               !takes(selection.texts, [&](const auto& text) { return test.name.find(text) != std::string::npos; });
    });
    return cases;
}

Ending run_cases(std::span<const ops::Case> cases, std::unique_ptr<Subject> subject, const Opener& reopen,
                 const std::function<void(const Run&)>& report) {
    try {
        for (int reopenings = 0; !cases.empty();) {
            if (run_batch(cases, *subject, report)) {
                subject->release_memory();
            } else if (!cases.empty()) {
                if (++reopenings > kMostReopenings) fail("the device has failed {} times", reopenings);
                spdlog::warn("the device has failed; opening it again");
                subject.reset();
                subject = reopen();
            }
        }
    } catch (const std::exception& error) {
        return {cases.size(), error.what()};
    }
    return {};
}

}  // namespace vkserve::selftest
