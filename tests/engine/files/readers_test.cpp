#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <random>

#include "engine/base/integers.h"
#include "engine/base/utf8.h"
#include "engine/files/gguf.h"
#include "engine/files/safetensors.h"
#include "engine/text/tokenizer.h"
#include "tests/engine/refusal.h"

namespace vkserve {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

template <typename T>
std::string raw(T value) {
    std::string bytes(sizeof(T), '\0');
    std::memcpy(bytes.data(), &value, sizeof(T));
    return bytes;
}

std::string u32(uint32_t value) { return raw(value); }
std::string u64(uint64_t value) { return raw(value); }
std::string text(const std::string& value) { return u64(value.size()) + value; }

std::string key(const std::string& name, uint32_t type, const std::string& value) {
    return text(name) + u32(type) + value;
}

std::string tensor(const std::string& name, const std::vector<uint64_t>& dims, uint32_t type, uint64_t offset) {
    std::string bytes = text(name) + u32(dims.size());
    for (const uint64_t dim : dims) bytes += u64(dim);
    return bytes + u32(type) + u64(offset);
}

std::string gguf(const std::vector<std::string>& keys, const std::vector<std::string>& tensors = {}) {
    std::string bytes = "GGUF" + u32(3) + u64(tensors.size()) + u64(keys.size());
    for (const std::string& part : keys) bytes += part;
    for (const std::string& part : tensors) bytes += part;
    bytes.resize(round_up(bytes.size(), 32) + 128);
    return bytes;
}

/// A vocabulary and two tensors, the last of which ends with the file.
std::string tiny_gguf() {
    return gguf({key("tokenizer.ggml.model", 8, text("gpt2")), key("tokenizer.ggml.pre", 8, text("qwen2")),
                 key("tokenizer.ggml.tokens", 9, u32(8) + u64(4) + text("a") + text("b") + text("ab") + text("<e>")),
                 key("tokenizer.ggml.token_type", 9, u32(5) + u64(4) + u32(1) + u32(1) + u32(1) + u32(3)),
                 key("tokenizer.ggml.merges", 9, u32(8) + u64(1) + text("a b")),
                 key("tokenizer.ggml.eos_token_id", 4, u32(3)), key("general.alignment", 4, u32(32))},
                {tensor("q", {32, 1}, 8, 0), tensor("f", {8, 2}, 0, 64)});
}

std::string safetensors(const std::string& header) { return text(header) + std::string(24, '\0'); }

std::string tiny_safetensors() {
    return safetensors(R"({"__metadata__":{"format":"pt"},"a":{"dtype":"BF16","shape":[2,4],"data_offsets":[0,16]},)"
                       R"("b":{"dtype":"F32","shape":[2],"data_offsets":[16,24]}})");
}

class Readers : public testing::Test {
protected:
    Readers() { fs::create_directories(folder); }
    ~Readers() override { fs::remove_all(folder); }

    fs::path write(const std::string& name, const std::string& bytes) {
        fs::remove(folder / name);
        std::ofstream(folder / name, std::ios::binary) << bytes;
        return folder / name;
    }

    std::string gguf_error(const std::string& bytes) {
        return refusal([&] { return Gguf(write("bad.gguf", bytes)); });
    }

    std::string safetensors_error(const std::string& bytes) {
        return refusal([&] { return read_safetensors(write("bad.safetensors", bytes)); });
    }

    /// Damages a few bytes at a time. `read` must either work, or fail with one line of text that names the file.
    template <typename Read>
    void mutate(const std::string& original, const Read& read) {
        constexpr int kRounds = 3000;
        std::mt19937 random(1);
        int refused = 0;
        for (int round = 0; round < kRounds; ++round) {
            std::string bytes = original;
            for (uint32_t edits = 1 + (random() % 3); edits > 0; --edits) {
                const std::array<uint64_t, 5> values{0, 0xFF, random() % 16, '0' + (random() % 10), random()};
                bytes[random() % bytes.size()] = static_cast<char>(values[random() % values.size()]);
            }
            const std::string message = refusal([&] { read(write("mutant", bytes)); });
            if (message.empty()) continue;
            ++refused;
            ASSERT_THAT(message, HasSubstr("mutant")) << "round " << round;
            ASSERT_EQ(message, printable(message, 1000)) << "round " << round;
        }
        EXPECT_THAT(refused, AllOf(testing::Gt(kRounds / 10), testing::Lt(kRounds)));
    }

    const fs::path folder = fs::path(testing::TempDir()) / fmt::format("vkserve-readers-{}", getpid());
};

void decode_every_tensor(const TensorSet& tensors) {
    for (const FileTensor& found : tensors.all()) {
        uint64_t count = 1;
        for (const uint64_t dim : found.dims) count *= dim;
        ASSERT_EQ(found.bytes.size(), found.format->row_bytes(count));
        ASSERT_LE(found.bytes.size(), 256);
        std::vector<float> values(count);
        found.format->decode(found.bytes.data(), values);
    }
}

TEST_F(Readers, MetadataConvertsOnlyWhatFits) {
    const Gguf file(write("m.gguf", gguf({key("small", 1, raw<int8_t>(-3)), key("big", 10, u64(uint64_t{1} << 40)),
                                          key("double", 12, raw(0.5)), key("flag", 7, "\1"), key("name", 8, text("x")),
                                          key("list", 9, u32(2) + u64(2) + raw<uint16_t>(7) + raw<uint16_t>(9))})));
    EXPECT_EQ(file.get<int32_t>("small"), -3);
    EXPECT_EQ(file.get<uint64_t>("big"), uint64_t{1} << 40);
    EXPECT_EQ(file.get<float>("double"), 0.5F);
    EXPECT_TRUE(file.get<bool>("flag"));
    EXPECT_EQ(file.get<std::string_view>("name"), "x");
    EXPECT_THAT(file.get<std::vector<uint32_t>>("list"), ElementsAre(7, 9));
    EXPECT_TRUE(file.is_array("list"));
    EXPECT_FALSE(file.is_array("name") || file.is_array("absent") || file.find<float>("absent"));
    for (const std::string name : {"small", "big", "double", "flag", "name", "list", "absent"}) {
        EXPECT_THAT(refusal([&] { return file.get<uint32_t>(name); }),
                    AllOf(HasSubstr("m.gguf"), HasSubstr("key " + name)));
    }
}

TEST_F(Readers, DamagedGgufIsRefusedByCause) {
    const std::string flag = key("k", 7, "\1");
    const std::vector<std::pair<std::string, std::string>> cases{
        {"", "empty"},
        {"\n<!DOCTYPE html>\n<html>", "HTML"},
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
        {tiny_safetensors(), "not a GGUF file"},
        {"GGUF" + u32(1), "version 1"},
        {"GGUF" + u32(4), "version 4"},
        {"GGUF" + u32(3 << 24), "big-endian"},
        {"GGUF" + u32(3) + u64(1 << 29), "536870912 tensors"},
        {"GGUF" + u32(3) + u64(0) + u64(1 << 29), "536870912 metadata keys"},
        {gguf({u64(1 << 29)}), "536870912 bytes"},
        {gguf({key("k", 8, u64(UINT64_MAX))}), "key k runs past the end"},
        {gguf({key("k", 9, u32(10) + u64(uint64_t{1} << 61))}), "key k claims"},
        {gguf({key("k", 9, u32(9) + u64(0))}), "array of arrays"},
        {gguf({key("k", 13, "")}), "unknown value type 13"},
        {gguf({flag, flag}), "key k appears twice"},
        {gguf({key("general.alignment", 4, u32(0))}), "power of two"},
        {gguf({key("general.alignment", 4, u32(24))}), "power of two"},
        {gguf({}, {tensor("t", {1, 1, 1, 1, 1}, 0, 0)}), "tensor t claims 5 dimensions"},
        {gguf({}, {tensor("t", {0}, 0, 0)}), "impossible shape"},
        {gguf({}, {tensor("t", {uint64_t{1} << 32, uint64_t{1} << 32}, 0, 0)}), "impossible shape"},
        {gguf({}, {tensor("t", {16, 2}, 8, 0)}), "Q8_0 needs a multiple of 32"},
        {gguf({}, {tensor("t", {256}, 15, 0)}), "tensor t has the type Q8_K"},
        {gguf({}, {tensor("t", {256}, 999, 0)}), "unknown type 999"},
        {gguf({}, {tensor("t", {1}, 0, 4)}), "not aligned"},
        {gguf({}, {tensor("t", {1}, 0, UINT64_MAX - 31)}), "impossible offset"},
        {gguf({}, {tensor("t", {33}, 0, 0)}), "truncated"},
        {gguf({}, {tensor("u", {1}, 0, 32), tensor("t", {9}, 0, 0)}), "t and u overlap"},
        {gguf({}, {tensor("t\n", {1}, 0, 0), tensor("t\n", {1}, 0, 32)}), "t\\x0a appears twice"},
    };
    for (const auto& [bytes, cause] : cases) {
        EXPECT_THAT(gguf_error(bytes), AllOf(HasSubstr("bad.gguf: "), HasSubstr(cause)));
    }
}

TEST_F(Readers, DamagedSafetensorsAreRefusedByCause) {
    const auto entry = [](std::string_view type, std::string_view shape, std::string_view offsets) {
        return safetensors(
            fmt::format(R"({{"t":{{"dtype":"{}","shape":[{}],"data_offsets":[{}]}}}})", type, shape, offsets));
    };
    const std::vector<std::pair<std::string, std::string>> cases{
        {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
        {tiny_gguf(), "not a safetensors file"},
        {u64(UINT64_MAX) + "{}", "truncated"},
        {safetensors("{"), "not valid JSON"},
        {safetensors(R"({"t":1})"), "tensor t has the type null"},
        {entry("F8_E4M3", "1", "0,1"), "F8_E4M3"},
        {entry("F32", "-1", "0,4"), "shape of tensor t"},
        {entry("F32", "1.5", "0,4"), "shape of tensor t"},
        {entry("F32", "4294967296,4294967296", "0,0"), "impossible shape"},
        {entry("F32", "2", "0,4"), "do not span the 8 bytes"},
        {entry("F32", "1", "0"), "do not span"},
        {entry("F32", "1", "18446744073709551612,0"), "impossible offset"},
        {entry("F32", "1", "21,25"), "truncated"},
    };
    for (const auto& [bytes, cause] : cases) {
        EXPECT_THAT(safetensors_error(bytes), AllOf(HasSubstr("bad.safetensors: "), HasSubstr(cause)));
    }
}

TEST_F(Readers, ShardIndexIsChecked) {
    const auto error = [&](const std::string& index) {
        write("model.safetensors.index.json", index);
        return refusal([&] { return read_safetensors(folder); });
    };
    EXPECT_THAT(refusal([&] { return read_safetensors(folder); }), HasSubstr("neither model.safetensors"));
    write("one", tiny_safetensors());
    write("two", tiny_safetensors());
    EXPECT_EQ(error(R"({"weight_map":{"a":"one","b":"one"}})"), "");
    EXPECT_THAT(error("{}"), HasSubstr("no weight_map"));
    EXPECT_THAT(error(R"({"weight_map":{"c":"one"}})"), HasSubstr("tensor c, which one lacks"));
    EXPECT_THAT(error(R"({"weight_map":{"a":"one","b":"two"}})"), HasSubstr("appears twice"));
    EXPECT_THAT(error(R"({"weight_map":{"a":"three"}})"), HasSubstr("three: cannot open"));
    EXPECT_THAT(error(R"({"weight_map":{"a":"./one"}})"), HasSubstr("not the name of a file beside it"));
}

TEST_F(Readers, SplitFilesMustBelongTogether) {
    const auto part = [](uint16_t index, const std::string& name, uint32_t total = 2) {
        return gguf({key("split.no", 2, raw(index)), key("split.count", 2, raw<uint16_t>(2)),
                     key("split.tensors.count", 5, u32(total))},
                    {tensor(name, {1}, 0, 0)});
    };
    const auto error = [](const fs::path& path) { return refusal([&] { return Gguf(path); }); };
    const fs::path first = write("m-00001-of-00002.gguf", part(0, "a"));
    const auto error_with_second = [&](const std::string& bytes) {
        write("m-00002-of-00002.gguf", bytes);
        return error(first);
    };
    EXPECT_THAT(error(first), HasSubstr("m-00002-of-00002.gguf: cannot open"));
    EXPECT_EQ(error_with_second(part(1, "b")), "");
    EXPECT_THAT(error(folder / "m-00002-of-00002.gguf"), HasSubstr("ends in -00001-of-00002.gguf"));
    EXPECT_THAT(error(write("renamed.gguf", part(0, "a"))), HasSubstr("must end in -00001-of-00002.gguf"));
    EXPECT_THAT(error_with_second(part(0, "b")), HasSubstr("not part 2"));
    EXPECT_THAT(error_with_second(part(1, "b", 3)), HasSubstr("not part 2"));
    EXPECT_THAT(error_with_second(part(1, "a")), HasSubstr("appears twice"));
    write(first.filename(), part(0, "a", 3));
    EXPECT_THAT(error_with_second(part(1, "b", 3)), HasSubstr("hold 2 tensors, but should hold 3"));
}

TEST_F(Readers, EveryTruncationIsRefused) {
    ASSERT_EQ(gguf_error(tiny_gguf()), "");
    for (size_t size = 4; size < tiny_gguf().size(); ++size) {
        ASSERT_THAT(gguf_error(tiny_gguf().substr(0, size)), HasSubstr("truncated")) << size;
    }
    ASSERT_EQ(safetensors_error(tiny_safetensors()), "");
    for (size_t size = 9; size < tiny_safetensors().size(); ++size) {
        ASSERT_THAT(safetensors_error(tiny_safetensors().substr(0, size)), HasSubstr("truncated")) << size;
    }
}

TEST_F(Readers, MutatedGgufIsUsableOrRefused) {
    mutate(tiny_gguf(), [](const fs::path& path) {
        const Gguf file(path);
        decode_every_tensor(file.tensors());
        const Tokenizer tokenizer(read_gguf_vocabulary(file));
        for (const Token token : tokenizer.encode("ab<e>ba", {true, true})) ASSERT_LT(token, tokenizer.size());
    });
}

TEST_F(Readers, MutatedSafetensorsAreUsableOrRefused) {
    mutate(tiny_safetensors(), [](const fs::path& path) { decode_every_tensor(read_safetensors(path)); });
}

TEST_F(Readers, OnlyRegularFilesAreMapped) {
    ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
    EXPECT_THAT(refusal([&] { return MappedFile(folder / "pipe"); }), HasSubstr("not a regular file"));
    EXPECT_THAT(refusal([&] { return MappedFile(folder); }), HasSubstr("directory"));
    EXPECT_THAT(refusal([&] { return MappedFile(folder / "absent"); }),
                HasSubstr("absent: cannot open it: No such file"));
}

TEST_F(Readers, ReleasingChangesNoByteInsideOrOutsideTheFile) {
    const std::string bytes(1 << 18, 'x');
    const MappedFile file(write("pages", bytes));
    file.release(file.bytes().subspan(100));
    file.release(std::as_bytes(std::span(bytes)));  // releasing heap pages would zero them
    EXPECT_TRUE(file.text() == bytes);
    EXPECT_EQ(bytes.find_first_not_of('x'), std::string::npos);
}

}  // namespace
}  // namespace vkserve
