#include "engine/selftest/mirror.h"

#include <set>
#include <utility>

#include "engine/ops/host_executor.h"
#include "engine/ops/reference.h"

namespace vkserve::selftest {

using namespace ops;

uint64_t address_of(const Matrix& matrix) { return matrix.pieces().front().matrix.data.address; }

Mirror::Mirror(Executor& device, uint32_t threads, const MatrixSources& sources)
    : device_(device), host_(make_reference_executor(threads)), sources_(sources) {}

Region Mirror::fetch(Region region) {
    if (region.empty()) return {};
    const Region copy = host_->allocate(region.bytes);
    device_.read(region, bytes_of(copy));
    device_.finish();
    return copy;
}

Matrix Mirror::fetch(const Matrix& matrix) {
    const MatrixSource& source = sources_.at(address_of(matrix));
    place_ = source.place;
    Matrix copy = host_->load(*matrix.format, matrix.rows, matrix.columns, source.stored);
    copy.scale = matrix.scale;
    return copy;
}

RotateAndCache Mirror::fetch(RotateAndCache op) {
    bring(op.query_norm);
    bring(op.key_norm);
    bring({&op.frequencies, &op.coordinates, &op.qkv, &op.queries});
    op.cache = fetch(op.cache, op.heads, op.rows);
    return op;
}

PagedKv Mirror::fetch(PagedKv cache, const Heads& heads, uint32_t rows) {
    bring({&cache.places, &cache.page_lists});
    if (heads.kv == 0) return cache;
    std::set<uint64_t> pages;
    for (const RowPlace& place : elements<RowPlace>(cache.places, 0, rows)) {
        const auto own = elements<uint32_t>(cache.page_lists, place.first_page, place.position / kPageTokens + 1);
        pages.insert(own.begin(), own.end());
    }
    for (const auto& [half, type] : {std::pair(&cache.keys, cache.types.keys), {&cache.values, cache.types.values}}) {
        const uint64_t bytes = heads.kv * CacheLayout{type, heads.size}.slab_bytes();
        const Region copy = host_->allocate(half->bytes);
        for (const uint64_t page : pages) {
            if ((page + 1) * bytes > half->bytes) break;  // outside a window, an entry may be anything
            device_.read(half->slice(page * bytes, bytes), bytes_of(copy.slice(page * bytes, bytes)));
        }
        *half = copy;
    }
    device_.finish();
    return cache;
}

Region Mirror::fetch_parts(Region array, uint64_t element_bytes, std::span<const uint32_t> indices) {
    const Region copy = host_->allocate(indices.size() * element_bytes);
    for (size_t i = 0; i < indices.size(); ++i) {
        device_.read(array.slice(indices[i] * element_bytes, element_bytes),
                     bytes_of(copy.slice(i * element_bytes, element_bytes)));
    }
    device_.finish();
    return copy;
}

void Mirror::bring(std::initializer_list<Region*> regions) {
    for (Region* region : regions) *region = fetch(*region);
}

void Mirror::bring(std::optional<RmsNorm>& norm) {
    if (norm) bring({&norm->weight});
}

Region Mirror::duplicate(Region on_host) {
    const Region copy = host_->allocate(on_host.bytes);
    host_->write(copy, bytes_of(on_host));
    return copy;
}

}  // namespace vkserve::selftest
