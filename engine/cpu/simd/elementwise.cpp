// The kernels of Glu and Blend.

#include "engine/cpu/kernels.h"
#include "engine/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/elementwise.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, like every header that is included once for each instruction set.
#include <hwy/contrib/math/math-inl.h>

#include "engine/cpu/simd/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace vkserve::cpu::HWY_NAMESPACE {
namespace {

HWY_INLINE Vector all(float value) { return hn::Set(kFloats, value); }

HWY_INLINE Vector within(Vector x, float bound) { return hn::Clamp(x, all(-bound), all(bound)); }

HWY_INLINE Vector sigmoid(Vector x) {
    const Vector value = hn::Div(all(1), hn::Add(all(1), hn::Exp(kFloats, hn::Neg(within(x, 80)))));
    return hn::IfThenZeroElse(hn::Lt(x, all(-80)), value);
}

HWY_INLINE Vector activate(ops::Activation activation, Vector x) {
    using enum ops::Activation;
    if (activation == kRelu) return hn::Max(x, all(0));
    Vector argument = within(x, 100);  // the sigmoid is 0 or 1 by then
    if (activation == kGeluQuick) argument = hn::Mul(argument, all(1.702F));
    if (activation == kGelu) {  // (1 + tanh(u)) / 2 is sigmoid(2 * u)
        const Vector cubic = hn::MulAdd(hn::Mul(argument, argument), all(0.044715F), all(1));
        argument = hn::Mul(hn::Mul(argument, all(1.59576912F)), cubic);
    }
    const Vector share = sigmoid(argument);
    return activation == kSigmoid ? share : hn::Mul(x, share);
}

void activate_and_gate(const ops::Glu& op, const float* gate, const float* up, std::span<float> out) {
    for (size_t i = 0; i < out.size(); i += kLanes) {
        const size_t left = out.size() - i;
        const Vector x = load(gate + i, left);
        const Vector y = up != nullptr ? load(up + i, left) : x;
        Vector value = activate(op.activation, hn::Min(x, all(op.limit)));
        if (up != nullptr) value = hn::Mul(value, hn::Add(within(y, op.limit), all(op.up_offset)));
        store(hn::IfThenElse(hn::And(hn::IsFinite(x), hn::IsFinite(y)), value, hn::NaN(kFloats)), &out[i], left);
    }
}

void blend_values(const BlendTask& task) {
    for (size_t i = 0; i < task.out.size(); i += kLanes) {
        const size_t left = task.out.size() - i;
        Vector x = hn::Mul(load(task.in + i, left), all(task.factor));
        if (task.weight != nullptr) x = hn::Mul(x, load(task.weight + i, left));
        if (task.addend != nullptr) x = hn::Add(x, load(task.addend + i, left));
        x = hn::Mul(x, all(task.scale));
        const auto finite = hn::IsFinite(x);
        if (task.soft_cap != 0) x = hn::Mul(all(task.soft_cap), hn::Tanh(kFloats, hn::Div(x, all(task.soft_cap))));
        store(hn::IfThenElse(finite, x, hn::NaN(kFloats)), &task.out[i], left);
    }
}

}  // namespace
}  // namespace vkserve::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace vkserve::cpu {

HWY_EXPORT(activate_and_gate);
void activate_and_gate(const ops::Glu& op, const float* gate, const float* up, std::span<float> out) {
    HWY_DYNAMIC_DISPATCH(activate_and_gate)(op, gate, up, out);
}

HWY_EXPORT(blend_values);
void blend_values(const BlendTask& task) { HWY_DYNAMIC_DISPATCH(blend_values)(task); }

}  // namespace vkserve::cpu
#endif
