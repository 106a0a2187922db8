#include "engine/gpu/pipeline_file.h"

#include <gtest/gtest.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <thread>

namespace vkserve::gpu {
namespace {

namespace fs = std::filesystem;
using Bytes = std::vector<std::byte>;

/// Its length can be told from any of its bytes.
Bytes data_of(size_t length) { return Bytes(length, static_cast<std::byte>(length % 251)); }

class PipelineFiles : public testing::Test {
protected:
    void TearDown() override { fs::remove_all(folder); }

    [[nodiscard]] PipelineFile open(const std::string& identity = "card") const { return {folder, identity}; }

    [[nodiscard]] std::vector<fs::path> files() const {
        std::vector<fs::path> found;
        for (const auto& entry : fs::recursive_directory_iterator(folder)) {
            if (!entry.is_directory()) found.push_back(entry.path());
        }
        return found;
    }

    void age_everything() const {
        for (const auto& entry : fs::recursive_directory_iterator(folder)) {
            fs::last_write_time(entry, entry.last_write_time() - std::chrono::hours(2));
        }
    }

    fs::path folder = fs::path(testing::TempDir()) / ("vkserve-pipelines-" + std::to_string(getpid()));
};

TEST_F(PipelineFiles, AreWrittenOnlyWhenTheDataGrows) {
    EXPECT_TRUE(open().load().empty());
    open().save(data_of(100));
    PipelineFile file = open();
    EXPECT_EQ(file.load(), data_of(100));
    file.save(Bytes(100));
    EXPECT_EQ(open().load(), data_of(100));
    file.save(data_of(101));
    EXPECT_EQ(open().load(), data_of(101));
    EXPECT_EQ(files().size(), 1);
}

TEST_F(PipelineFiles, GiveNothingAfterAnyChangeOfAByteOrOfTheLength) {
    open().save(data_of(4));
    const fs::path path = files().at(0);
    const auto length = static_cast<std::streamoff>(fs::file_size(path));
    for (std::streamoff at = 0; at <= length; ++at) {
        std::fstream file(path);
        const int byte = at < length ? file.seekg(at).get() : 0;
        file.seekp(at).put(static_cast<char>(byte ^ 1)).flush();
        EXPECT_TRUE(open().load().empty()) << "byte " << at;
        open().save(data_of(4));
        fs::resize_file(path, at);
        EXPECT_EQ(open().load().empty(), at < length) << "cut to " << at;
        open().save(data_of(4));
    }
}

TEST_F(PipelineFiles, OfAnotherIdentityAreApartAndNeverLoaded) {
    open().save(data_of(10));
    const fs::path own = files().at(0);
    open("other").save(data_of(20));
    EXPECT_EQ(open().load(), data_of(10));
    for (const fs::path& path : files()) {
        if (path != own) fs::rename(path, own);
    }
    EXPECT_TRUE(open().load().empty());
}

TEST_F(PipelineFiles, DoNotWaitForAPipeNorLeaveADraftBesideAFolder) {
    open().save(data_of(10));
    const fs::path path = files().at(0);
    fs::remove(path);
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    EXPECT_TRUE(open().load().empty());
    fs::remove(path);
    fs::create_directory(path);
    EXPECT_TRUE(open().load().empty());
    open().save(data_of(10));
    EXPECT_TRUE(files().empty());
}

TEST_F(PipelineFiles, StartAfreshPastTheLimit) {
    open().save(data_of(93));
    PipelineFile limited(folder, "card", 100);
    EXPECT_TRUE(limited.load().empty());
    limited.save(data_of(92));
    EXPECT_EQ(limited.load(), data_of(92));
    limited.save(data_of(93));
    EXPECT_TRUE(files().empty());
}

TEST_F(PipelineFiles, PushOutTheOldestAndAbandonedDraftsButNothingElse) {
    open().save(data_of(10));
    std::ofstream(files().at(0).string() + ".draft") << "cut off";
    fs::create_directory(folder / "notes");
    std::ofstream(folder / "notes/pipeline_cache.bin") << "the user's";
    age_everything();
    open().save(data_of(10));
    EXPECT_EQ(files().size(), 2);
    for (size_t build = 0; build < PipelineFile::kMaxFiles; ++build) {
        EXPECT_FALSE(open().load().empty());
        age_everything();
        open(std::to_string(build)).save(data_of(10));
    }
    EXPECT_TRUE(open().load().empty());
    EXPECT_EQ(files().size(), PipelineFile::kMaxFiles + 1);
    EXPECT_TRUE(fs::exists(folder / "notes/pipeline_cache.bin"));
}

TEST_F(PipelineFiles, TakeTheirVerdictsWithThemWhenPushedOut) {
    PipelineFile verdicts(folder, "card", PipelineFile::kMaxBytes, kVerdictsFile);
    open().save(data_of(30));
    verdicts.replace(data_of(20));
    verdicts.replace(data_of(10));
    EXPECT_EQ(verdicts.load(), data_of(10));
    EXPECT_EQ(open().load(), data_of(30));
    age_everything();
    for (size_t build = 0; build < PipelineFile::kMaxFiles; ++build) open(std::to_string(build)).save(data_of(10));
    EXPECT_EQ(files().size(), PipelineFile::kMaxFiles);
    EXPECT_TRUE(verdicts.load().empty());
}

TEST_F(PipelineFiles, AreReadAndLeftAloneInAFolderThatCannotBeWritten) {
    open().save(data_of(10));
    constexpr uid_t kNobody = 65534;
    for (const fs::path& path : {folder, files().at(0).parent_path(), files().at(0)}) chmod(path.c_str(), 0555);
    const uid_t user = setfsuid(kNobody);  // root would write anyway; for anyone else this does nothing
    open().save(data_of(20));
    const Bytes found = open().load();
    setfsuid(user);
    for (const fs::path& path : {folder, files().at(0).parent_path()}) chmod(path.c_str(), 0755);
    EXPECT_EQ(found, data_of(10));
    EXPECT_EQ(files().size(), 1);
}

TEST_F(PipelineFiles, AreAlwaysWholeWhileOthersWrite) {
    constexpr size_t kLength = 1 << 18;
    open().save(data_of(kLength));
    const auto keep_writing = [&](size_t length) {
        for (int round = 0; round < 20; ++round) open().save(data_of(length));
    };
    const std::jthread one(keep_writing, kLength + 1);
    const std::jthread other(keep_writing, kLength + 2);
    for (int round = 0; round < 40; ++round) {
        const Bytes found = open().load();
        ASSERT_TRUE(found.size() >= kLength && found == data_of(found.size()));
    }
}

}  // namespace
}  // namespace vkserve::gpu
