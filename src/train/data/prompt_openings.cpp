#include "train/data/prompt_openings.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace tandem::train {
namespace {

// Each list's items are parted by "|". In an item, "{}" stands for a topic or a language.
constexpr std::string_view kTopics =
    "astronomy|cooking|personal finance|ancient history|the human body|machine learning|gardening|"
    "travel|music|climate|chemistry|running|parenting|job interviews|philosophy|the ocean|cars|"
    "video games|law|marketing|sleep|databases|painting|football|volcanoes|elections|pets|"
    "electricity|literature|nutrition|computer networks|economics|film|geometry|evolution|"
    "home repair|psychology|the Middle Ages|starting a business|photography|statistics|birds|"
    "language learning|medicine|architecture|online security|friendship|physics|teaching|farming|"
    "world religions|project management|geography|chess|the twentieth century|trains|weather";

constexpr std::string_view kAboutTopics =
    "I have a question about {}. Why|I have a question about {}. What|I am new to {}. How do I|"
    "I am studying {}. Can you explain|In {}, what is the difference between|"
    "Give me five tips on {}, especially|Write a short essay on {} that|"
    "Write a story about {} in which|Write a poem about {} that|"
    "Make a step-by-step plan for {}, so that|Explain {} to a child, and|"
    "What are the pros and cons of {} for|I am writing an article on {}. Please suggest|"
    "Summarize this text on {}:|Rewrite this sentence on {} in a formal tone:|"
    "Make a table about {} with|Answer in JSON, on {}: list|Write an email about {} to|"
    "My friend said something about {}. Is it true that|Make a quiz on {} with";

constexpr std::string_view kOpen =
    "What is|What are|Why do|Why is|How does|How can I|How many|Who was|When did|Where can I|"
    "Which is better,|Should I|Can you help me|Tell me about|Describe|Compare|List three|Define|"
    "Suggest a name for|Recommend|I feel|I need advice. My|Hello! I|Imagine that|Write a letter to|"
    "Correct the grammar:|Translate into French:|Translate into English:|Classify this review:|"
    "Solve step by step: A|Calculate|If a shop sells|Prove that|Find the value of x in";

constexpr std::string_view kProgrammingLanguages =
    "Python|Python|Python|JavaScript|TypeScript|Java|C|C++|Go|Rust|SQL|Bash|C#|HTML and CSS";

constexpr std::string_view kAboutCode =
    "Write a {} function that|Write a {} program to|In {}, how do I|Show an example in {} of|"
    "Write unit tests in {} for|Implement in {} a class that|My {} code fails with an error when I|"
    "Find the bug in this {} code:\n```|Explain what this {} code does:\n```";

constexpr std::string_view kOtherLanguages =
    "¿Puedes explicarme|Escribe un texto sobre|Pourquoi est-ce que|Peux-tu m'aider à|"
    "Wie kann ich|Erkläre mir bitte,|Come si fa a|Qual é a melhor forma de|Объясни, почему|"
    "请解释一下|请写一段关于|次の質問に答えてください。|다음 질문에 답해 주세요.|اشرح لي|मुझे बताइए "
    "कि";

constexpr std::string_view kSystems =
    "You are a helpful assistant.|Answer briefly.|You are a patient teacher. Give examples.|"
    "You are an experienced software engineer.|Answer in Markdown, with headings and lists.";

struct ToolUse {
  std::string_view name;
  std::string_view description;
  std::string_view argument;
  std::string_view opening;
};

constexpr ToolUse kToolUses[]{
    {"get_weather", "Get a city's weather", "city", "What is the weather like in"},
    {"search", "Search the web", "query", "Look up the latest news on"},
    {"read_file", "Read a file", "path", "Open the file src/"},
    {"run_command", "Run a shell command", "command", "Use the shell to"},
    {"calculate", "Work out an expression", "expression", "Use the calculator to find"},
    {"add_reminder", "Add a reminder", "text", "Remind me to"},
    {"query_database", "Run an SQL query", "sql", "Find in the database all"},
};

std::string_view draw_item(std::string_view list, Random& random) {
  for (auto skipped = random.below(std::ranges::count(list, '|') + 1); skipped > 0; --skipped)
    list.remove_prefix(list.find('|') + 1);
  return list.substr(0, list.find('|'));
}

std::string draw_filled(std::string_view patterns, std::string_view words, Random& random) {
  const std::string_view pattern = draw_item(patterns, random);
  return fmt::format(fmt::runtime(pattern), draw_item(words, random));
}

std::string tool_json(const ToolUse& tool) {
  return fmt::format(
      R"({{"type":"function","function":{{"name":"{0}","description":"{1}","parameters":)"
      R"({{"type":"object","properties":{{"{2}":{{"type":"string"}}}},"required":["{2}"]}}}}}})",
      tool.name, tool.description, tool.argument);
}

}  // namespace

Opening draw_opening(Random& random, bool may_have_tools) {
  constexpr size_t kTools = std::size(kToolUses);
  Opening opening;
  if (random.below(8) == 0) opening.system = draw_item(kSystems, random);
  const auto percentile = random.below(100);
  if (percentile < 8 && may_have_tools) {
    const size_t used = random.below(kTools);
    const size_t other = (used + 1 + random.below(kTools - 1)) % kTools;
    opening.words = kToolUses[used].opening;
    opening.tools = fmt::format("[{},{}]", tool_json(kToolUses[std::min(used, other)]),
                                tool_json(kToolUses[std::max(used, other)]));
  } else if (percentile < 45) {
    opening.words = draw_filled(kAboutTopics, kTopics, random);
  } else if (percentile < 72) {
    opening.words = draw_item(kOpen, random);
  } else if (percentile < 94) {
    opening.words = draw_filled(kAboutCode, kProgrammingLanguages, random);
  } else {
    opening.words = draw_item(kOtherLanguages, random);
  }
  return opening;
}

}  // namespace tandem::train
