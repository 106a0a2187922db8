#pragma once

// Templates come with models and their data comes with requests, so neither may use time or memory without bound.
// docs/chat-templates.md states these figures.

#include <cstddef>

namespace vkserve::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxSyntaxNesting = 100;  // brackets, prefix operators and blocks within each other
inline constexpr size_t kMaxChainLength = 500;    // the height of an expression, to which each term of a sum adds

// These hold for one rendering.
inline constexpr size_t kMaxSteps = 100'000'000;  // a step evaluates a node, visits an item or scans kBytesPerStep
inline constexpr size_t kBytesPerStep = 8;
inline constexpr size_t kMaxDepth = 1200;                  // blocks, expressions, calls and values within each other
inline constexpr size_t kMaxTextBytes = size_t{32} << 20;  // any string, and the output
inline constexpr size_t kMaxItems = size_t{1} << 20;       // in a list
inline constexpr size_t kMaxArguments = 1000;              // in a call
inline constexpr size_t kMaxHeapBytes = size_t{512} << 20;

}  // namespace vkserve::jinja
