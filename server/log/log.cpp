#include "server/log/log.h"

#include <fmt/chrono.h>
#include <spdlog/sinks/basic_file_sink.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <nlohmann/json.hpp>

#include <array>
#include <chrono>

namespace vkserve::log {
namespace {

constexpr const char* kTextPattern = "%H:%M:%S.%e %^%l%$: %v";

Format chosen_format = Format::kText;

/// Those of the event that this thread is logging. spdlog has no place for them in a message.
thread_local const Json* event_fields = nullptr;

std::string utc_time(spdlog::log_clock::time_point time) {
    const auto milliseconds = std::chrono::floor<std::chrono::milliseconds>(time.time_since_epoch()).count();
    return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<std::time_t>(milliseconds / 1000)),
                       milliseconds % 1000);
}

class JsonLines final : public spdlog::formatter {
public:
    void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
        const auto level = spdlog::level::to_string_view(message.level);
        Json line{{"time", utc_time(message.time)},
                  {"level", std::string(level.begin(), level.end())},
                  {"message", std::string(message.payload.begin(), message.payload.end())}};
        if (event_fields != nullptr) line.update(*event_fields);
        const std::string text = dump_json(line) + '\n';
        out.append(text.data(), text.data() + text.size());
    }

    [[nodiscard]] std::unique_ptr<spdlog::formatter> clone() const override { return std::make_unique<JsonLines>(); }
};

}  // namespace

void configure(const Options& options) {
    using spdlog::level::level_enum;
    constexpr std::array kLevels{level_enum::err, level_enum::warn, level_enum::info, level_enum::debug};
    chosen_format = options.format;

    const auto logger = std::make_shared<spdlog::logger>("vkserve");
    const auto add_sink = [&](spdlog::sink_ptr sink) {
        if (options.format == Format::kJson) {
            sink->set_formatter(std::make_unique<JsonLines>());
        } else {
            sink->set_pattern(kTextPattern);
        }
        logger->sinks().push_back(std::move(sink));
    };
    add_sink(std::make_shared<spdlog::sinks::stderr_color_sink_mt>());
    logger->set_level(kLevels.at(static_cast<size_t>(options.verbosity) - 1));
    logger->flush_on(level_enum::debug);
    spdlog::set_default_logger(logger);  // first, as the file may not open
    if (!options.file.empty()) add_sink(std::make_shared<spdlog::sinks::basic_file_sink_mt>(options.file));
}

Format format() { return chosen_format; }

void event(spdlog::level::level_enum level, std::string_view message, const Json& fields) {
    if (chosen_format == Format::kJson) {
        event_fields = &fields;
        spdlog::log(level, "{}", message);
        event_fields = nullptr;
        return;
    }
    std::string line(message);
    for (const auto& [name, value] : fields.items()) line += fmt::format(" {}={}", name, dump_json(value));
    spdlog::log(level, "{}", line);
}

}  // namespace vkserve::log
