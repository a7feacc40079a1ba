#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tandem {

// The Jinja source in a file. That is the whole file, unless it is JSON: then it is the member
// "chat_template", as in chat_template.json and tokenizer_config.json.
std::string read_template_file(const std::filesystem::path& file);

// Throws for a template that gives one prompt whatever the user says. `name` starts the message.
void require_reads_messages(std::string_view source, const std::string& name);

}  // namespace tandem
