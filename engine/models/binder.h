#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "engine/files/tensor_set.h"
#include "engine/models/adapters.h"
#include "engine/models/derived.h"

namespace vkserve::models {

/// A tensor's name in each kind of file, without ".weight" or ".bias".
struct Name {
    std::string_view gguf;
    std::string_view hugging_face = gguf;
};

/// Fails, naming `file`, unless the tensor is there and has these dimensions, the innermost first.
const FileTensor* require_tensor(const TensorSet& tensors, std::string_view file, const std::string& name,
                                 std::vector<uint64_t> dims);

/// Hands out tensors, checked and in the form that the options ask for, and remembers which.
class Binder {
public:
    struct Segment {
        Name name;
        uint32_t rows = 0;  // of the whole tensor
        RowPick pick;
        bool needs_bias = false;
        bool stays_exact = false;  // under --quantize, as it is small and its errors matter
        bool is_scaled = true;     // false: a tensor with the suffix "scale" means something else
    };

    Binder(const TensorSet& tensors, const Description& description, const OpenOptions& options, std::string file);
    /// For a GGUF file whose weights stay as they are.
    explicit Binder(const Gguf& file) : tensors_(file.tensors()), file_(file.name()) {}

    /// Names have this prefix from now on.
    void enter(std::string prefix) { prefix_ = std::move(prefix); }
    [[nodiscard]] std::string_view spell(Name name) const { return is_gguf_ ? name.gguf : name.hugging_face; }

    /// Null if there is none.
    [[nodiscard]] const FileTensor* find(Name name, std::string_view suffix = "weight") const;
    [[nodiscard]] bool has(Name name, std::string_view suffix = "weight") const {
        return find(name, suffix) != nullptr;
    }

    /// As it is in the file.
    StoredMatrix matrix(Name name, uint32_t rows, uint32_t columns);
    /// Those of a convolution over square patches, with a row for each.
    StoredMatrix filters(Name name, std::string_view suffix, uint32_t count, uint32_t channels, uint32_t side);
    /// With its scale, if it has one. That of its inputs serves only engines that quantize those to 4 bits.
    StoredMatrix scaled_matrix(Name name, uint32_t rows, uint32_t columns);
    /// A matrix with a row for each token, which --quantize takes down to Q8_0 only.
    [[nodiscard]] StoredMatrix shrink_table(const StoredMatrix& table) const;

    Vector vector(Name name, std::vector<uint64_t> dims, std::string_view suffix = "weight");
    Vector vector_if_any(Name name, std::vector<uint64_t> dims, std::string_view suffix = "weight");

    Projection projection(Vector norm, const std::vector<Segment>& segments, uint32_t columns);
    ExpertProjection experts(Name name, uint32_t count, uint32_t rows, uint32_t columns);

    /// Lets the tensors go unused whose names start with this, after the prefix.
    void ignore(std::string_view start);

    void refuse_unused() const;
    [[nodiscard]] const Adapters& adapters() const { return adapters_; }

private:
    [[nodiscard]] std::string full_name(Name name, std::string_view suffix) const;
    const FileTensor& take(Name name, std::string_view suffix, std::vector<uint64_t> dims);
    [[nodiscard]] StoredMatrix shrink(const StoredMatrix& matrix) const;
    Vector joined_biases(const std::vector<Segment>& segments);

    const TensorSet& tensors_;
    bool is_gguf_ = true;
    const Format* quantize_ = nullptr;
    Adapters adapters_;
    std::string file_;
    std::string prefix_;
    std::unordered_set<const FileTensor*> used_;
};

}  // namespace vkserve::models
