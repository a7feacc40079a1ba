#include "cli/manual/examples.h"

#include <fmt/format.h>

#include "base/byte_size.h"
#include "base/machine.h"
#include "models/suggestions.h"

namespace tandem::cli {

std::vector<Example> examples_of(std::string_view command) {
  const std::string_view model = kFirstModel.name;
  std::vector<Example> examples{
      {fmt::format(R"(tandem run {} "Why is the sky blue?")", model), "Answer a question"},
      {fmt::format("tandem run {}", model), "Chat in the terminal"},
      {fmt::format("tandem serve {}", model),
       "Serve the APIs and a web console at http://127.0.0.1:8000"},
      {"tandem serve --port 11434", "Serve every model on this machine, in Ollama's place"},
      {fmt::format("tandem launch codex {}", kAgentModelName),
       "Run a coding agent on a local model"},
      {fmt::format("tandem draft make {} -o draft", model), "Train a draft that makes it faster"},
      {"tandem serve -m model.gguf -c 8192 --jinja", "Serve with the flags of another server"},
      {fmt::format("tandem show {}", model), "See its memory and speed here, before any download"},
      {fmt::format("tandem transcribe {} talk.mp3 -o talk.srt", kSpeechModelName),
       "Make subtitles"},
      {"source <(tandem completion bash)", "Complete commands and flags in this shell"}};
  if (command.empty()) return examples;
  std::erase_if(examples, [&](const Example& example) {
    return example.line.find(fmt::format("tandem {} ", command)) == std::string::npos;
  });
  return examples;
}

std::string help_footer(std::string_view command) {
  std::string text;
  for (const Example& example : examples_of(command))
    text += fmt::format("  # {}\n  {}\n", example.purpose, example.line);
  if (!text.empty()) text.insert(0, "Examples:\n");
  if (command == "serve") text += "\ndocs/guides/switching.md lists the other servers' flags.\n";
  if (!command.empty()) return text;
  const uint64_t memory = this_machine().memory_bytes;
  text += fmt::format("\nModels that suit this machine's {} of memory:\n", format_bytes(memory));
  for (const SuggestedModel& model : suggest_models(memory))
    text += fmt::format("  {:36}{:4.1f} GB  {}\n", model.name, model.gigabytes, model.note);
  return text;
}

}  // namespace tandem::cli
