#include "api/generation/options.h"

#include "serving/errors.h"

namespace tandem::api {

void GenerationOptions::check_min_tokens(std::optional<int64_t> limit) const {
  if (!limit || min_tokens <= *limit) return;
  throw serving::FieldError(fmt::format("'min_tokens' is {}, but must be at most {}, which is {}.",
                                        min_tokens, max_tokens_field, *limit),
                            "min_tokens");
}

GenerationSpec GenerationOptions::spec(const ServedModel& model,
                                       std::optional<int64_t> usual_max_tokens) const {
  GenerationSpec spec;
  spec.choices = choices;
  spec.sampling = sampling;
  spec.logit_bias = logit_bias;
  spec.max_tokens = max_tokens                 ? max_tokens
                    : model.default_max_tokens ? model.default_max_tokens
                                               : usual_max_tokens;
  check_min_tokens(spec.max_tokens);
  spec.cache_salt = cache_salt;

  TextRules& text = spec.text;
  text.decode.keep_special = keep_special;
  if (!ignore_eos) text.end_tokens = end_tokens(model);
  text.end_tokens.insert(text.end_tokens.end(), stop_tokens.begin(), stop_tokens.end());
  for (const std::string& stop : stop_strings.empty() ? model.default_stops : stop_strings)
    text.stop_strings.emplace_back(stop);
  text.keep_stop = keep_stop;
  text.min_tokens = min_tokens;
  return spec;
}

}  // namespace tandem::api
