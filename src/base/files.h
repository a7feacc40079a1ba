#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>

namespace tandem {

// Whether the path's folder has this entry. A broken link counts, so that opening it reports the
// fault.
bool is_listed(const std::filesystem::path& path);

// Reads a whole file, which may be a pipe. A file of more than `max_bytes` is an error.
std::string read_file(const std::filesystem::path& path, size_t max_bytes);

// Reads all of standard input. More than `max_bytes` is an error.
std::string read_standard_input(size_t max_bytes);

// Drops a leading UTF-8 byte order mark.
std::string_view without_bom(std::string_view text);

// Drops a byte order mark and turns CRLF into LF. UTF-16 is an error, whose message uses `name`.
std::string plain_text(std::string_view raw, std::string_view name);

// Reads a whole file, and applies plain_text().
std::string read_text_file(const std::filesystem::path& path, size_t max_bytes);

// Replaces a file's content, and leaves it as it was if that fails. Links are followed, the file
// keeps its owner and mode, and a pipe or a device is simply written to.
void write_file(const std::filesystem::path& path, std::string_view content);

// Creates a folder and its parents. Returns the error if that fails or the folder is not writable.
std::error_code make_writable_folder(const std::filesystem::path& path);

}  // namespace tandem
