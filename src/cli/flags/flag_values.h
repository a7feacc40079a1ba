#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The read_ functions store a flag's value if it was given. A bad value is a UsageError that names
// the flag.
namespace tandem::cli {

void read_count(std::string_view flag, std::optional<int64_t> given, int least, int most,
                int& target);

std::optional<int> read_count(std::string_view flag, std::optional<int64_t> given, int least,
                              int most);

// Returns the value of --minutes in seconds.
std::optional<double> read_minutes(std::optional<double> given);

void read_number(std::string_view flag, std::optional<double> given, double least, double most,
                 double& target);

// The size must be at least one byte.
void read_size(std::string_view flag, const std::optional<std::string>& given, uint64_t& target);

void read_seconds(std::string_view flag, std::optional<double> given,
                  std::chrono::steady_clock::duration& target, double least = 0.001);

// Throws if the file after -o cannot be written, so that a long run is not wasted.
void check_writable(const std::filesystem::path& file);

// Throws unless each value of --models-dir is a folder.
void check_model_folders(const std::vector<std::string>& folders);

// Returns the name of the first flag that was given, or "" if none was.
std::string_view first_given(std::initializer_list<std::pair<std::string_view, bool>> flags);

// Returns the key from --peer-key, else from TANDEM_PEER_KEY, else "".
std::string read_peer_key(const std::optional<std::string>& given);

}  // namespace tandem::cli
