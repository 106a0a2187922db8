#pragma once

#include <memory>
#include <vector>

#include "engine/runtime/footprint.h"
#include "engine/runtime/placement.h"
#include "engine/runtime/relay.h"

namespace vkserve::runtime {

struct RowDuty {
    RowShare rows;
    ExchangeBytes exchange;
};

/// -sm row: each member holds some rows of every matrix, and they multiply at the same time. The host puts the results
/// together. There is a duty for each member, and their shares make up a whole.
std::unique_ptr<Relay> make_row_split(Relay::Members members, const std::vector<RowDuty>& duties);

}  // namespace vkserve::runtime
