#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/mask_workers.h"
#include "engine/schedule/scheduler.h"

namespace vkserve {

/// Keeps the constraints of the unfinished requests in step with their tokens, and gets their masks to the scheduler's
/// steps. It is the engine thread's alone.
class RequestMasks {
public:
    using RequestId = schedule::RequestId;

    /// `on_mask` is called on a worker's thread whenever one has been found.
    RequestMasks(schedule::Scheduler& scheduler, std::function<void()> on_mask)
        : scheduler_(scheduler), workers_(std::move(on_mask)) {}

    void add(RequestId id, std::shared_ptr<Constraint> constraint);

    /// Forgets a request at its finish. Returns the cause, if that is Finish::kConstraintFailed.
    std::string note(const schedule::Update& update);

    /// Starts the search for each request that has moved on, with the draft that has been planned for it.
    void seek();

    /// Ends the requests whose constraints have failed, and resumes those whose late masks have come.
    void heed();

    [[nodiscard]] bool any_postponed() const;

    /// Whether all that the newest step awaits are there.
    [[nodiscard]] bool are_ready() const;

    /// For Runner::draw(). A request whose mask is not there is postponed.
    std::vector<TokenMask> take();

private:
    struct Entry {
        std::shared_ptr<Constraint> constraint;
        std::shared_ptr<const MaskJob> job;        // the latest, once the request has started
        std::optional<std::vector<Token>> unseen;  // by the constraint, if the next job has yet to start
        bool postponed = false;                    // see Scheduler::postpone()
    };

    std::span<const TokenMask> take_for(const schedule::MaskedChunk& chunk);

    schedule::Scheduler& scheduler_;
    std::unordered_map<RequestId, Entry> entries_;
    MaskWorkers workers_;
};

}  // namespace vkserve
