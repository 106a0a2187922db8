#include "engine/runtime/relay.h"

#include <utility>

namespace vkserve::runtime {
namespace {

struct Actions final : ops::Program {
    std::vector<std::function<void()>> list;
};

}  // namespace

const ops::Matmul* Relay::relayed(const ops::Op& op) const {
    const auto* product = std::get_if<ops::Matmul>(&op);
    return product != nullptr && relays(*product) ? product : nullptr;
}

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
    for (auto next = ops.begin(); next != ops.end();) {
        std::vector<ops::Op> at_home;
        for (; next != ops.end() && relayed(*next) == nullptr; ++next) at_home.push_back(std::move(*next));
        if (!at_home.empty()) {
            actions->list.emplace_back([this, program = home().compile(std::move(at_home))] {
                home().expect(depths_);
                home().run(program);
            });
        }
        std::vector<ops::Matmul> chain;
        for (; next != ops.end() && relayed(*next) != nullptr; ++next) chain.push_back(*relayed(*next));
        if (!chain.empty()) actions->list.push_back(compile_chain(chain));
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

}  // namespace vkserve::runtime
