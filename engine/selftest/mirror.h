#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "engine/ops/executor.h"

namespace vkserve::selftest {

/// What a matrix on a device was loaded from.
struct MatrixSource {
    std::span<const std::byte> stored;  // in file order
    std::string place;                  // "layer 3"
};

/// By address_of().
using MatrixSources = std::map<uint64_t, MatrixSource>;
uint64_t address_of(const ops::Matrix& matrix);

/// Copies operands from a device to a reference executor of its own. The copies last as long as the mirror.
class Mirror {
public:
    Mirror(ops::Executor& device, uint32_t threads, const MatrixSources& sources);

    ops::Executor& device() { return device_; }
    ops::Executor& host() { return *host_; }
    /// Of the latest matrix that was fetched; empty if none was.
    [[nodiscard]] std::string_view place() const { return place_; }

    ops::Region fetch(ops::Region region);
    ops::Matrix fetch(const ops::Matrix& matrix);
    ops::RotateAndCache fetch(ops::RotateAndCache op);
    /// Only the pages of the rows' sequences are copied, and the system supplies no memory for the others.
    ops::PagedKv fetch(ops::PagedKv cache, const ops::Heads& heads, uint32_t rows);
    /// Some elements of an array, side by side.
    ops::Region fetch_parts(ops::Region array, uint64_t element_bytes, std::span<const uint32_t> indices);

    // These put the copies in place of the device's regions.
    void bring(std::initializer_list<ops::Region*> regions);
    void bring(std::optional<ops::RmsNorm>& norm);

    ops::Region duplicate(ops::Region on_host);

private:
    ops::Executor& device_;
    std::unique_ptr<ops::Executor> host_;
    const MatrixSources& sources_;
    std::string_view place_;
};

}  // namespace vkserve::selftest
