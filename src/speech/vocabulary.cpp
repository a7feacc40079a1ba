#include "speech/vocabulary.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/utf8.h"

namespace tandem::speech {
namespace {

constexpr std::pair<std::string_view, std::string_view> kLanguageNames[]{
    {"af", "afrikaans"},      {"am", "amharic"},     {"ar", "arabic"},
    {"as", "assamese"},       {"az", "azerbaijani"}, {"ba", "bashkir"},
    {"be", "belarusian"},     {"bg", "bulgarian"},   {"bn", "bengali"},
    {"bo", "tibetan"},        {"br", "breton"},      {"bs", "bosnian"},
    {"ca", "catalan"},        {"cs", "czech"},       {"cy", "welsh"},
    {"da", "danish"},         {"de", "german"},      {"el", "greek"},
    {"en", "english"},        {"es", "spanish"},     {"et", "estonian"},
    {"eu", "basque"},         {"fa", "persian"},     {"fi", "finnish"},
    {"fo", "faroese"},        {"fr", "french"},      {"gl", "galician"},
    {"gu", "gujarati"},       {"ha", "hausa"},       {"haw", "hawaiian"},
    {"he", "hebrew"},         {"hi", "hindi"},       {"hr", "croatian"},
    {"ht", "haitian creole"}, {"hu", "hungarian"},   {"hy", "armenian"},
    {"id", "indonesian"},     {"is", "icelandic"},   {"it", "italian"},
    {"ja", "japanese"},       {"jw", "javanese"},    {"ka", "georgian"},
    {"kk", "kazakh"},         {"km", "khmer"},       {"kn", "kannada"},
    {"ko", "korean"},         {"la", "latin"},       {"lb", "luxembourgish"},
    {"ln", "lingala"},        {"lo", "lao"},         {"lt", "lithuanian"},
    {"lv", "latvian"},        {"mg", "malagasy"},    {"mi", "maori"},
    {"mk", "macedonian"},     {"ml", "malayalam"},   {"mn", "mongolian"},
    {"mr", "marathi"},        {"ms", "malay"},       {"mt", "maltese"},
    {"my", "myanmar"},        {"ne", "nepali"},      {"nl", "dutch"},
    {"nn", "nynorsk"},        {"no", "norwegian"},   {"oc", "occitan"},
    {"pa", "punjabi"},        {"pl", "polish"},      {"ps", "pashto"},
    {"pt", "portuguese"},     {"ro", "romanian"},    {"ru", "russian"},
    {"sa", "sanskrit"},       {"sd", "sindhi"},      {"si", "sinhala"},
    {"sk", "slovak"},         {"sl", "slovenian"},   {"sn", "shona"},
    {"so", "somali"},         {"sq", "albanian"},    {"sr", "serbian"},
    {"su", "sundanese"},      {"sv", "swedish"},     {"sw", "swahili"},
    {"ta", "tamil"},          {"te", "telugu"},      {"tg", "tajik"},
    {"th", "thai"},           {"tk", "turkmen"},     {"tl", "tagalog"},
    {"tr", "turkish"},        {"tt", "tatar"},       {"uk", "ukrainian"},
    {"ur", "urdu"},           {"uz", "uzbek"},       {"vi", "vietnamese"},
    {"yi", "yiddish"},        {"yo", "yoruba"},      {"yue", "cantonese"},
    {"zh", "chinese"}};

}  // namespace

bool Language::has_spaces() const {
  constexpr std::string_view kWithout[]{"ja", "lo", "my", "th", "yue", "zh"};
  return std::ranges::count(kWithout, code) == 0;
}

Vocabulary::Vocabulary(const Checkpoint& checkpoint, std::shared_ptr<const Tokenizer> own,
                       const std::string& name)
    : tokenizer(std::move(own)) {
  const int size = checkpoint.info().vocab_size;
  std::map<std::string, TokenId> controls;
  for (TokenId id = 0; id < size; ++id) {
    if (tokenizer->is_special(id)) controls.emplace(tokenizer->token_bytes(id), id);
  }
  const auto find = [&](std::string_view word) {
    const auto found = controls.find(fmt::format("<|{}|>", word));
    if (found == controls.end())
      fail("{}: its tokenizer has no <|{}|>. Use the model's own tokenizer.", name, word);
    return found->second;
  };
  end = find("endoftext");
  start = find("startoftranscript");
  translate = find("translate");
  transcribe = find("transcribe");
  earlier_text = find("startofprev");
  no_timestamps = find("notimestamps");
  no_speech = no_timestamps - 1;
  first_timestamp = no_timestamps + 1;
  if (end == 0 || end >= no_speech || size != first_timestamp + SpeechConfig::kWindowPositions + 1)
    fail("{}: its tokenizer does not fit its {} tokens. Use the model's own tokenizer.", name,
         size);
  // The models for English alone have GPT-2's text tokens, which are one fewer, and unused tags.
  constexpr TokenId kEnglishEnd = 50256;
  is_multilingual = end != kEnglishEnd;
  for (const auto& [code, language] : kLanguageNames) {
    const auto found = controls.find(fmt::format("<|{}|>", code));
    if (found != controls.end() && (is_multilingual || code == "en"))
      languages.push_back({std::string(code), std::string(language), found->second});
  }
  if (languages.empty()) find("en");
  std::ranges::copy_if(checkpoint.speech()->suppressed_tokens, std::back_inserter(suppressed),
                       [&](TokenId id) { return id < end; });
}

const Language& Vocabulary::language(std::string_view given) const {
  std::string word(given.substr(0, given.find_first_of("-_")));
  std::ranges::transform(word, word.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (word == "nb") word = "no";
  if (word == "jv") word = "jw";
  const auto found = std::ranges::find_if(
      languages, [&](const Language& one) { return one.code == word || one.name == word; });
  if (found != languages.end()) return *found;
  fail<RequestError>("The model does not know the language '{}'. {}", printable(given),
                     is_multilingual ? "Give a code such as 'en' or 'de', or leave it out."
                                     : "It knows only English, so use another model.");
}

std::string Vocabulary::text(std::span<const TokenId> tokens) const {
  std::string bytes;
  for (const TokenId token : tokens) {
    if (token < end) bytes += tokenizer->token_bytes(token);
  }
  return utf8::repaired(bytes);
}

}  // namespace tandem::speech
