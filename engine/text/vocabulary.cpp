#include "engine/text/vocabulary.h"

#include "engine/base/error.h"
#include "engine/base/utf8.h"

namespace vkserve {

void add_merge(Vocabulary& vocabulary, std::string_view merge) {
    const size_t space = merge.find(' ', 1);
    if (space == std::string_view::npos) {
        fail("{}: the merge \"{}\" is not two tokens with a space between", vocabulary.source, printable(merge));
    }
    vocabulary.merges.emplace_back(merge.substr(0, space), merge.substr(space + 1));
}

}  // namespace vkserve
