#include "engine/grammar/gbnf.h"

#include "tests/engine/grammar/exercise.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    vkserve::grammar::exercise_gbnf({reinterpret_cast<const char*>(data), size});
    return 0;
}
