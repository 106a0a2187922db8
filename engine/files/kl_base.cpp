#include "engine/files/kl_base.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <limits>
#include <system_error>
#include <utility>

#include "engine/base/error.h"
#include "engine/base/integers.h"

namespace vkserve {
namespace {

constexpr std::array<char, 8> kMagic{'_', 'l', 'o', 'g', 'i', 't', 's', '_'};

/// The tokens follow it, and then the rows.
struct Header {
    std::array<char, 8> magic = kMagic;
    uint32_t window = 0;
    uint32_t vocabulary = 0;
    uint32_t windows = 0;
};

/// Starts a row. A 16-bit code follows for each token, whose log probability is least + step * code.
struct Coding {
    float step = 0;
    float least = 0;
};

constexpr float kLargestCode = std::numeric_limits<uint16_t>::max();
constexpr double kTotalTolerance = 1e-3;  // a code is off by at most 1.3e-4

uint64_t row_bytes(uint32_t vocabulary) {
    return sizeof(Coding) + (round_up(uint64_t{vocabulary}, 2) * sizeof(uint16_t));
}

uint64_t row_offset(const Windows& windows, uint32_t vocabulary, size_t row) {
    return sizeof(Header) + (windows.tokens.size() * sizeof(Token)) + (row * row_bytes(vocabulary));
}

template <typename T>
T load(const MappedFile& file, uint64_t offset) {
    T value;
    std::memcpy(&value, &file.bytes()[offset], sizeof(T));
    return value;
}

template <typename T>
std::span<const std::byte> bytes_of(const T& value) {
    return std::as_bytes(std::span(&value, 1));
}

Header read_header(const MappedFile& file, uint32_t vocabulary) {
    if (file.bytes().size() < sizeof(Header) || load<Header>(file, 0).magic != kMagic) {
        fail("{}: this is not a base, or the run that wrote it did not finish", file.name());
    }
    const auto header = load<Header>(file, 0);
    if (header.vocabulary != vocabulary) {
        fail("{}: the base has a vocabulary of {} tokens, but the model has one of {}", file.name(), header.vocabulary,
             vocabulary);
    }
    if (header.window < Windows::kShortest || header.windows == 0) {
        fail("{}: the base is damaged: it claims {} windows of {} tokens", file.name(), header.windows, header.window);
    }
    const uint64_t window_bytes = (uint64_t{header.window} * sizeof(Token)) +
                                  (Windows{.length = header.window}.scored_in_each() * row_bytes(vocabulary));
    const uint64_t body = file.bytes().size() - sizeof(Header);
    if (body / window_bytes != header.windows || body % window_bytes != 0) {
        fail("{}: the base is cut short or damaged: it claims {} windows of {} bytes each, but holds {} bytes",
             file.name(), header.windows, window_bytes, body);
    }
    return header;
}

}  // namespace

KlBase::KlBase(const std::filesystem::path& path, uint32_t vocabulary) : file_(path), vocabulary_(vocabulary) {
    const Header header = read_header(file_, vocabulary);
    windows_ = {header.window, std::vector<Token>(size_t{header.window} * header.windows)};
    for (size_t i = 0; i < windows_.tokens.size(); ++i) {
        const auto token = load<Token>(file_, sizeof(Header) + (i * sizeof(Token)));
        if (token < 0 || std::cmp_greater_equal(token, vocabulary)) {
            fail("{}: the base is damaged: its token {} is outside the vocabulary", name(), i);
        }
        windows_.tokens[i] = token;
    }
}

std::vector<float> KlBase::row(size_t index) const {
    const uint64_t offset = row_offset(windows_, vocabulary_, index);
    const auto coding = load<Coding>(file_, offset);
    std::vector<float> logprobs(vocabulary_);
    double exact = 0;    // the probability of the tokens that cannot have been clipped
    double clipped = 0;  // and at least that of the others
    for (size_t i = 0; i < logprobs.size(); ++i) {
        const auto code = load<uint16_t>(file_, offset + sizeof(Coding) + (i * sizeof(uint16_t)));
        logprobs[i] = static_cast<float>(coding.least + (double{coding.step} * code));
        (logprobs[i] > kLeastBaseLogprob ? exact : clipped) += std::exp(logprobs[i]);
    }
    const bool adds_up = exact < 1 + kTotalTolerance && exact + clipped > 1 - kTotalTolerance;  // never with NaN
    if (!adds_up) {
        fail("{}: the base is damaged: the probabilities of row {} add up to {:.4g}", name(), index, exact + clipped);
    }
    file_.release(file_.bytes().subspan(offset, row_bytes(vocabulary_)));
    return logprobs;
}

KlBaseWriter::KlBaseWriter(std::filesystem::path path, const Windows& windows, uint32_t vocabulary)
    : path_(std::move(path)),
      windows_(windows),
      vocabulary_(vocabulary),
      file_(std::fopen(path_.c_str(), "wbx"), &std::fclose) {
    if (file_) return;
    if (errno != EEXIST) fail_to_write();
    fail(
        "{}: the file exists, and a base never replaces one. Compare with it by --kl-base, or remove it first, "
        "as you must if its run was cut short.",
        printable_path(path_));
}

KlBaseWriter::~KlBaseWriter() {
    file_.reset();
    std::error_code ignored;  // what is left has no header
    if (!finished_) std::filesystem::remove(path_, ignored);
}

void KlBaseWriter::write_row(size_t index, std::span<const float> logprobs) {
    const auto [lowest, highest] = std::ranges::minmax(logprobs);
    const float least = std::max(lowest, highest + kLeastBaseLogprob);
    const Coding coding{.step = (highest - least) / kLargestCode, .least = least};
    std::vector<uint16_t> codes(round_up(logprobs.size(), 2));
    for (size_t i = 0; i < logprobs.size(); ++i) {
        if (logprobs[i] <= least) continue;
        codes[i] = static_cast<uint16_t>(std::lround(std::min((logprobs[i] - least) / coding.step, kLargestCode)));
    }
    const uint64_t offset = row_offset(windows_, vocabulary_, index);
    write_at(offset, bytes_of(coding));
    write_at(offset + sizeof(Coding), std::as_bytes(std::span(codes)));
}

void KlBaseWriter::finish() {
    write_at(sizeof(Header), std::as_bytes(std::span(windows_.tokens)));
    const auto count = static_cast<uint32_t>(windows_.count());
    write_at(0, bytes_of(Header{.window = windows_.length, .vocabulary = vocabulary_, .windows = count}));
    if (std::fclose(file_.release()) != 0) fail_to_write();
    finished_ = true;
}

void KlBaseWriter::write_at(uint64_t offset, std::span<const std::byte> bytes) {
    if (std::fseek(file_.get(), static_cast<int64_t>(offset), SEEK_SET) != 0 ||
        std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) {
        fail_to_write();
    }
}

void KlBaseWriter::fail_to_write() const {
    const std::string cause = std::generic_category().message(errno);
    fail("{}: cannot write it: {}", printable_path(path_), cause);
}

}  // namespace vkserve
