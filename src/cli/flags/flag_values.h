#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

// Each stores a flag's value if it was given, or throws a UsageError that names `flag`.
namespace tandem::cli {

void read_count(std::string_view flag, std::optional<int64_t> given, int least, int most,
                int& target);

std::optional<int> read_count(std::string_view flag, std::optional<int64_t> given, int least,
                              int most);

// In seconds.
std::optional<double> read_minutes(std::optional<double> given);

void read_number(std::string_view flag, std::optional<double> given, double least, double most,
                 double& target);

// At least one byte.
void read_size(std::string_view flag, const std::optional<std::string>& given, uint64_t& target);

void read_seconds(std::string_view flag, std::optional<double> given,
                  std::chrono::steady_clock::duration& target, double least = 0.001);

// Throws for a file after -o that could not be written after a long wait.
void check_writable(const std::filesystem::path& file);

// Empty if none was.
std::string_view first_given(std::initializer_list<std::pair<std::string_view, bool>> flags);

// From --peer-key, else from TANDEM_PEER_KEY, else empty.
std::string read_peer_key(const std::optional<std::string>& given);

}  // namespace tandem::cli
