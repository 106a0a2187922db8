#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "server/cli/options.h"

namespace vkserve::cli {

inline constexpr int kExitSuccess = 0;
inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitBlocked = 1;  // this and the next are compare's
inline constexpr int kExitInconclusive = 2;

/// The whole program: runs the command that `arguments` name, reports what it throws, and returns the exit status.
int run_program(std::vector<std::string> arguments);

/// Returns the model's path, after downloading it if need be. `cancelled` is as in HubRequest.
std::filesystem::path locate_model(const ModelSource& source, std::function<bool()> cancelled = {});

/// The backend's options, with the path of the draft model that -hfd names. If that cannot be had, they have none.
api::BackendOptions with_located_draft(const Options& options, const std::function<bool()>& cancelled = {});

int run_server(const Options& options);
void run_validate(const Options& options);
/// Returns the exit status.
int run_compare(const CompareOptions& options);
void run_chat(const Options& options);
void run_devices(const std::string& profile);
void list_devices();
void print_plan(const Options& options);

/// The lines of print_plan(). Fails where loading would, as far as that shows without loading.
std::vector<std::string> describe_plan(const std::filesystem::path& path, const api::BackendOptions& settings);

}  // namespace vkserve::cli
