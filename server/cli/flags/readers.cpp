#include "server/cli/flags/readers.h"

#include <algorithm>
#include <ranges>

#include "engine/base/strings.h"

namespace vkserve::cli {

bool to_switch(const std::string& text) {
    const auto is_any = [word = ascii_lowercase(text)](std::initializer_list<const char*> words) {
        return std::ranges::count(words, word) > 0;
    };
    if (is_any({"on", "true", "enabled", "yes", "1"})) return true;
    if (is_any({"off", "false", "disabled", "no", "0"})) return false;
    fail("takes on or off, not '{}'", printable(text));
}

size_t to_choice(const std::string& text, const std::vector<std::string>& names) {
    const auto found = std::ranges::find(names, text);
    if (found == names.end()) fail("takes one of {}, not '{}'", fmt::join(names, ", "), printable(text));
    return found - names.begin();
}

Reader switch_into(bool& setting) {
    return [&setting](const std::string& text) { setting = to_switch(text); };
}

Reader text_into(std::string& setting) {
    return [&setting](const std::string& text) { setting = text; };
}

Reader path_into(std::string& setting) {
    return [&setting](const std::string& text) {
        if (text.empty()) fail("takes a path");
        setting = text;
    };
}

Reader number_into(float& setting, api::Range range) {
    return [&setting, range](const std::string& text) {
        setting = static_cast<float>(to_number<double>(text, range.least, range.most));
    };
}

Reader count_into(uint32_t& setting) {
    return [&setting](const std::string& text) { setting = std::max(to_number<int32_t>(text, -1, kMostCount), 0); };
}

Reader limit_into(std::optional<uint32_t>& setting) {
    return [&setting](const std::string& text) {
        const auto count = to_number<int32_t>(text, -2, kMostCount);
        setting = count < 0 ? std::nullopt : std::optional<uint32_t>(count);
    };
}

Reader list_into(std::vector<uint32_t>& setting, uint32_t least) {
    return [&setting, least](const std::string& text) {
        setting.clear();
        for (const auto item : std::views::split(text, ',')) {
            setting.push_back(to_number<uint32_t>({item.begin(), item.end()}, least, kMostCount));
        }
        if (setting.empty()) fail("takes a comma-separated list of integers");
    };
}

Reader names_into(std::vector<std::string>& setting, std::vector<std::string> known) {
    return [&setting, known = std::move(known)](const std::string& text) {
        const std::string list = text.empty() ? "," : text;
        for (const auto item : std::views::split(list, ',')) {
            std::string name;
            for (const unsigned char letter : item) name += static_cast<char>(std::toupper(letter));
            if (std::ranges::count(known, name) == 0) {
                fail("takes some of {}, not '{}'", fmt::join(known, ", "), printable({item.begin(), item.end()}));
            }
            setting.push_back(name);
        }
    };
}

}  // namespace vkserve::cli
