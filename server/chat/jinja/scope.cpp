#include "server/chat/jinja/scope.h"

namespace vkserve::jinja {
namespace {

void spend_on_search(size_t variables, std::string_view name) { spend(variables * (1 + name.size() / 64) / 8); }

}  // namespace

void Scope::reset(Scope* parent) {
    variables_.clear();
    parent_ = parent;
}

const Value* Scope::find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
        spend_on_search(scope->variables_.size(), name);
        for (const auto& variable : scope->variables_) {
            if (variable.first == name) return &variable.second;
        }
    }
    return nullptr;
}

void Scope::set(std::string_view name, const Value& value) {
    spend_on_search(variables_.size(), name);
    for (auto& variable : variables_) {
        if (variable.first == name) {
            variable.second = value;
            return;
        }
    }
    variables_.emplace_back(name, value);
}

void Scope::capture() {
    for (Scope* scope = this; scope != nullptr; scope = scope->parent_) scope->captured_ = true;
}

}  // namespace vkserve::jinja
