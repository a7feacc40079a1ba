#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tandem {

// Returns the Jinja source in a file. That is the whole file, unless the file is JSON. Then it is
// the member "chat_template", as in chat_template.json and tokenizer_config.json.
std::string read_template_file(const std::filesystem::path& file);

// Throws if the template gives the same prompt whatever the user says. `name` starts the message.
void require_reads_messages(std::string_view source, const std::string& name);

}  // namespace tandem
