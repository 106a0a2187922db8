#include "server/promote/validate/criteria.h"

#include <gmock/gmock.h>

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

}  // namespace
}  // namespace vkserve::promote
