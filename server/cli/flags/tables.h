#pragma once

// The flags, in groups. Their readers write into `options`, which must outlive them.

#include "server/cli/flags/flag.h"
#include "server/cli/options.h"

namespace vkserve::cli {

// model_flags.cpp
Flags log_flags(Options& options);
Flags model_flags(Options& options);
Flags compute_flags(Options& options);

// placement_flags.cpp
Flags profile_flags(Options& options);
Flags device_flags(Options& options);
Flags placement_flags(Options& options);
Flags dry_run_flags(Options& options);

// image_flags.cpp
Flags image_flags(Options& options);

// speculation_flags.cpp
Flags speculation_flags(Options& options);

// governor_flags.cpp
Flags governor_flags(Options& options);

// serving_flags.cpp
Flags sampling_flags(Options& options);
Flags chat_flags(Options& options);
Flags server_flags(Options& options);
Flags limit_flags(Options& options);

// tool_flags.cpp
Flags run_flags(Options& options);
Flags bench_flags(Options& options);
Flags perplexity_flags(Options& options);
Flags selftest_flags(Options& options);

// promotion_flags.cpp
Flags validate_flags(Options& options);
Flags compare_flags(Options& options);

/// The flags of llama-server that have no effect here, and those that are refused.
Flags foreign_flags();

}  // namespace vkserve::cli
