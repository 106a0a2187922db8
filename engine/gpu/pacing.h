#pragma once

// Cutting work into submissions that stay far under a driver's watchdog. Pure arithmetic: the stream brings the times.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "engine/gpu/launch.h"
#include "engine/ops/executor.h"

namespace vkserve::gpu {

/// Amounts of work by kind. A shader whose launches declare their Work is a kind, and all others together are one.
class Load {
public:
    struct Entry {
        std::string_view kind;
        Work work;
    };

    /// Adds a share of the launch's workgroups.
    void add(const Launch& launch, double share = 1);
    /// Adds another load, with its attention at these depths.
    void add(const Load& other, ops::Depths depths = {});

    [[nodiscard]] std::span<const Entry> entries() const { return entries_; }
    [[nodiscard]] bool empty() const { return entries_.empty(); }

private:
    void add(Entry entry);

    std::vector<Entry> entries_;
};

/// A place in a list of launches.
struct Cursor {
    size_t launch = 0;
    uint64_t workgroup = 0;

    auto operator<=>(const Cursor&) const = default;
};

/// What one submission takes of a list of launches.
struct Segment {
    Cursor end;
    Load load;
};

/// Bounds on how long a submission ran.
struct Timing {
    double least_seconds = 0;
    double most_seconds = 0;
};

/// Predicts times from a cost for each kind of work, and errs on the long side. A cost starts at that of the weakest
/// GPU. It falls only as far as a submission proves, which is to its whole time over its work of that kind.
class Pacer {
public:
    /// Segments aim at `aim_seconds`. A slice has at least `fewest_workgroups`, since fewer would be no quicker.
    Pacer(double aim_seconds, uint64_t fewest_workgroups) : aim_(aim_seconds), fewest_(fewest_workgroups) {}

    void limit_aim(double seconds) { aim_ = std::min(aim_, seconds); }

    [[nodiscard]] double seconds(const Load& load) const;
    /// Whether the load is near enough to the aim to be left uncut.
    [[nodiscard]] bool allows(const Load& load) const { return seconds(load) <= 2 * aim_; }
    /// The next whole launches, or else a slice of one that is too long. It never is empty.
    [[nodiscard]] Segment cut(std::span<const Launch> launches, Cursor from, ops::Depths depths) const;

    /// Takes the submissions in order. `mid_launch`: the next one goes on with the same launch.
    void learn(const Load& load, Timing timing, bool mid_launch);

private:
    [[nodiscard]] double cost(std::string_view kind) const;

    double aim_;
    uint64_t fewest_;
    std::map<std::string_view, double> costs_;  // seconds for a multiply-add
    Load unsettled_;                            // the slices of a launch so far, and their time
    double unsettled_seconds_ = 0;
};

}  // namespace vkserve::gpu
