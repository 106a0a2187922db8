#pragma once

// A base holds a model's log probabilities on a text, for other runs to be compared with. The format is that of
// llama-perplexity's --kl-divergence-base, so each program reads the other's. docs/quality.md lays it out.

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/base/token.h"
#include "engine/files/mapped_file.h"

namespace vkserve {

/// Log probabilities at or below this count in no divergence, since a base clips them.
inline constexpr float kLeastBaseLogprob = -16;

/// A text cut into windows that share no context. Each row in a window's second half is scored on the token after it.
struct Windows {
    static constexpr uint32_t kShortest = 3;  // that has a scored row

    uint32_t length = 0;
    std::vector<Token> tokens;  // [count()][length]

    [[nodiscard]] size_t count() const { return tokens.size() / length; }
    [[nodiscard]] uint32_t first_scored() const { return length / 2; }
    [[nodiscard]] uint32_t scored_in_each() const { return length - 1 - first_scored(); }
    [[nodiscard]] size_t scored() const { return count() * scored_in_each(); }
};

/// Rows are numbered through the scored ones of all windows. Any number of threads may read at once.
class KlBase {
public:
    /// Fails unless the file is whole, and is for a vocabulary of this size.
    KlBase(const std::filesystem::path& path, uint32_t vocabulary);

    [[nodiscard]] const std::string& name() const { return file_.name(); }
    [[nodiscard]] const Windows& windows() const { return windows_; }

    /// Log probabilities [vocabulary]. Fails if they are no distribution.
    [[nodiscard]] std::vector<float> row(size_t index) const;

private:
    MappedFile file_;
    uint32_t vocabulary_;
    Windows windows_;
};

/// Writes a new file, which is no base until finish() and is removed if that is never reached.
class KlBaseWriter {
public:
    /// Fails if something is at `path`.
    KlBaseWriter(std::filesystem::path path, const Windows& windows, uint32_t vocabulary);
    KlBaseWriter(const KlBaseWriter&) = delete;
    KlBaseWriter& operator=(const KlBaseWriter&) = delete;
    ~KlBaseWriter();

    /// Rows may come in any order, from one thread at a time.
    void write_row(size_t index, std::span<const float> logprobs);
    void finish();

private:
    void write_at(uint64_t offset, std::span<const std::byte> bytes);
    [[noreturn]] void fail_to_write() const;

    std::filesystem::path path_;
    const Windows& windows_;
    uint32_t vocabulary_;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
    bool finished_ = false;
};

}  // namespace vkserve
