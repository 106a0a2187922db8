#include "server/promote/validate/criteria.h"

#include <gmock/gmock.h>

#include "engine/base/error.h"

namespace vkserve::promote {
namespace {

using testing::ElementsAre;
using testing::FieldsAre;

TEST(Criteria, HoldForTheServedOutputTooIfThatIsAnother) {
    const Criteria criteria{.contains = {"Paris"}};
    RequestResult result{.output = {.text = "Paris"}, .served = Output{.text = "Paris"}};
    const auto met = [](const char* criterion) { return FieldsAre(criterion, true, ""); };
    EXPECT_THAT(check_criteria(criteria, result), ElementsAre(met("succeeds"), met("contains 'Paris'")));

    result.served = Output{.text = "Lyon"};
    EXPECT_THAT(check_criteria(criteria, result),
                ElementsAre(met("succeeds"), met("contains 'Paris'"), met("succeeds, as served"),
                            FieldsAre("contains 'Paris', as served", false, "it does not")));
}

TEST(Criteria, AnErrorAsServedIsNotAnEmptyAnswer) {
    const RequestResult result{.served = Output{.error = "status 500"}};
    EXPECT_THAT(check_criteria({}, result).back(), FieldsAre("succeeds, as served", false, "status 500"));
}

TEST(Streams, MustRepeatTheWholeReplyOnlyIfDeterministic) {
    const Output whole{.text = "Yes", .reasoning = "So.", .calls = {{"find", "{}"}}};
    EXPECT_NO_THROW(require_same_stream(whole, whole, true));
    std::vector<Output> others(4, whole);
    others[0].text = "No";
    others[1].reasoning.clear();
    others[2].calls.clear();
    others[3].calls[0].arguments = "[]";
    for (const Output& streamed : others) {
        EXPECT_THROW(require_same_stream(whole, streamed, true), Error);
        EXPECT_NO_THROW(require_same_stream(whole, streamed, false));
    }
    EXPECT_THROW(require_same_stream({.calls = whole.calls}, {}, false), Error);
}

TEST(Streams, MayHoldHalfACallIfALimitEndedTheAnswer) {
    const Output streamed{.calls = {{"find", R"({"na)"}}};
    for (const char* finish : {"length", "incomplete", "max_tokens", "model_context_window_exceeded"}) {
        EXPECT_NO_THROW(require_same_stream({.calls = {{"find", "{}"}}, .finish = finish}, streamed, true)) << finish;
    }
    EXPECT_THROW(require_same_stream({.calls = {{"find", "{}"}}, .finish = "tool_use"}, streamed, true), Error);
}

}  // namespace
}  // namespace vkserve::promote
