#pragma once

#include "engine/grammar/schema/reader.h"

namespace vkserve::grammar {

/// The shapes in which we write values that satisfy the terms. Each has either a list of valid values, or one of the
/// types kInteger, kNumber, kString, kArray and kObject. None has rivals: they are ruled out, or else are among its
/// gaps. With `may_narrow`, valid values may be given up to rule one out.
Shapes find_alternatives(Reader& reader, const Terms& terms, bool may_narrow);

}  // namespace vkserve::grammar
