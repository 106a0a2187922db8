#include <utf8proc.h>

#include <map>
#include <string>

#include "engine/base/utf8.h"
#include "engine/grammar/pattern/syntax.h"

namespace vkserve::grammar {
namespace {

/// By their short names, such as "Lu" and "L".
std::map<std::string, CodeSet, std::less<>> list_categories() {
    std::map<std::string, std::vector<CodeRange>> ranges;
    for (int32_t first = 0, next = 1; first <= static_cast<int32_t>(kLastCode); first = next++) {
        const utf8proc_category_t category = utf8proc_category(first);
        while (next <= static_cast<int32_t>(kLastCode) && utf8proc_category(next) == category) ++next;
        const std::string name = utf8proc_category_string(first);
        for (const std::string& key : {name, name.substr(0, 1)}) {
            ranges[key].push_back({static_cast<char32_t>(first), static_cast<char32_t>(next - 1)});
        }
    }
    std::map<std::string, CodeSet, std::less<>> categories;
    for (auto& [name, members] : ranges) categories[name] = CodeSet(std::move(members));
    return categories;
}

}  // namespace

CodeSet unicode_property(std::string_view name) {
    if (name == "Any") return CodeSet::all();
    if (name == "ASCII") return CodeSet::range(0, 0x7F);
    for (const std::string_view whole : {"Letter", "Mark", "Number", "Punctuation", "Symbol"}) {
        if (name == whole) name = whole.substr(0, 1);
    }
    static const auto categories = list_categories();
    const auto found = categories.find(name);
    if (found == categories.end()) fail("the property \\p{{{}}} is not supported", printable(name));
    return found->second;
}

}  // namespace vkserve::grammar
