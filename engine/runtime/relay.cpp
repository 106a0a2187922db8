#include "engine/runtime/relay.h"

#include <algorithm>
#include <utility>

namespace vkserve::runtime {
namespace {

struct Actions final : ops::Program {
    std::vector<std::function<void()>> list;
};

}  // namespace

std::vector<float> Relay::fetch_constant(ops::Region region) const {
    std::vector<float> values(region.bytes / sizeof(float));
    home().read(region, std::as_writable_bytes(std::span(values)));
    home().finish();
    return values;
}

void Relay::prepare(const std::vector<ops::Op>& largest) {
    const std::vector<std::vector<ops::Op>> divided = divide(largest);
    for (size_t i = 0; i < members_.size(); ++i) members_[i]->prepare(divided[i]);
}

void Relay::save_kernels() {
    for (const auto& one : members_) one->save_kernels();
}

std::shared_ptr<ops::Program> Relay::compile(std::vector<ops::Op> ops) {
    auto actions = std::make_shared<Actions>();
    for (std::span<ops::Op> rest = ops; !rest.empty();) {
        std::vector<ops::Op> at_home;
        for (; !rest.empty() && count_relayed(rest) == 0; rest = rest.subspan(1)) at_home.push_back(std::move(rest[0]));
        if (!at_home.empty()) {
            actions->list.emplace_back([this, program = home().compile(std::move(at_home))] {
                home().expect(depths_);
                home().run(program);
            });
        }
        const size_t count = count_relayed(rest);
        if (count > 0) actions->list.push_back(compile_relayed(rest.first(count)));
        rest = rest.subspan(count);
    }
    return actions;
}

void Relay::run(const std::shared_ptr<ops::Program>& program) {
    for (const Action& action : dynamic_cast<const Actions&>(*program).list) action();
    depths_ = {};
}

void Relay::start_profile() {
    for (const auto& one : members_) one->start_profile();
}

std::vector<ops::KernelTime> Relay::stop_profile() {
    std::vector<ops::KernelTime> all = home().stop_profile();
    for (const auto& helper : std::span(members_).subspan(1)) {
        for (ops::KernelTime& kernel : helper->stop_profile()) {
            kernel.name += " on " + helper->name();
            all.push_back(std::move(kernel));
        }
    }
    return all;
}

const ops::Matmul* ProductRelay::relayed(const ops::Op& op) const {
    const auto* product = std::get_if<ops::Matmul>(&op);
    return product != nullptr && relays(*product) ? product : nullptr;
}

size_t ProductRelay::count_relayed(std::span<const ops::Op> ops) const {
    return std::ranges::find(ops, nullptr, [this](const ops::Op& op) { return relayed(op); }) - ops.begin();
}

Relay::Action ProductRelay::compile_relayed(std::span<const ops::Op> ops) {
    std::vector<ops::Matmul> chain;
    for (const ops::Op& op : ops) chain.push_back(std::get<ops::Matmul>(op));
    return compile_chain(chain);
}

}  // namespace vkserve::runtime
