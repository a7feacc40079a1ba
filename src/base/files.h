#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace tandem {

// Whether its folder has such an entry. A broken link counts, so that opening it reports the fault.
bool is_listed(const std::filesystem::path& path);

// A whole file, which may be a pipe. One that holds more than `max_bytes` is an error.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// Everything on standard input, under the same rule.
std::string read_standard_input(size_t max_bytes);

// Drops a leading UTF-8 byte order mark.
std::string_view without_bom(std::string_view text);

// Without a byte order mark and with CRLF read as LF. UTF-16 is refused, as the text of `name`.
std::string plain_text(std::string_view raw, std::string_view name);

// The plain_text of read_file.
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

// Replaces a file's content, and leaves it as it was if that fails. Links are followed, the file
// keeps its owner and mode, and a pipe or a device is simply written to.
void write_file(const std::filesystem::path& path, std::string_view content);

// Makes a folder and those above it. Says why not, if that fails or it cannot be written to.
std::error_code make_writable_folder(const std::filesystem::path& path);

}  // namespace tandem
