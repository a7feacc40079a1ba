#include "cli/launch/agents.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/files.h"
#include "json/writer.h"

namespace tandem::cli {
namespace {

// A CPU may need most of an hour for a long prompt.
constexpr int kPatienceSeconds = 3600;

int64_t output_room(const AgentBackend& backend) {
  return std::min<int64_t>(backend.context / 4, 32'000);
}

// The user's own settings may have an environment too, which only further settings overrule.
void configure_claude(const AgentBackend& backend, const std::filesystem::path& folder,
                      fleet::Process::Spec& spec) {
  std::map<std::string, std::string> variables{
      {"ANTHROPIC_BASE_URL", backend.url},
      {"ANTHROPIC_AUTH_TOKEN", backend.key},
      {"ANTHROPIC_API_KEY", ""},
      {"ANTHROPIC_CUSTOM_HEADERS", ""},
      {"API_TIMEOUT_MS", std::to_string(1000 * kPatienceSeconds)},
      {"CLAUDE_STREAM_IDLE_TIMEOUT_MS", std::to_string(1000 * kPatienceSeconds)},
      {"CLAUDE_CODE_MAX_CONTEXT_TOKENS", std::to_string(backend.context)},
      {"CLAUDE_CODE_MAX_OUTPUT_TOKENS", std::to_string(output_room(backend))},
      // It would otherwise write a longer context into the user's choice of model.
      {"CLAUDE_CODE_DISABLE_1M_CONTEXT", "1"},
      {"CLAUDE_CODE_ATTRIBUTION_HEADER", "0"},
      {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"}};
  for (const char* cloud : {"BEDROCK", "VERTEX", "FOUNDRY"})
    variables[fmt::format("CLAUDE_CODE_USE_{}", cloud)] = "";
  for (const char* role : {"ANTHROPIC_MODEL", "ANTHROPIC_DEFAULT_OPUS_MODEL",
                           "ANTHROPIC_DEFAULT_SONNET_MODEL", "ANTHROPIC_DEFAULT_HAIKU_MODEL",
                           "ANTHROPIC_SMALL_FAST_MODEL", "CLAUDE_CODE_SUBAGENT_MODEL"}) {
    variables[role] = backend.model;
  }
  JsonWriter json;
  json.begin_object().key("apiKeyHelper").string("").key("env").begin_object();
  for (const auto& [name, value] : variables) {
    json.key(name).string(value);
    spec.environment[name] = value.empty() ? std::nullopt : std::optional(value);
  }
  const std::filesystem::path settings = folder / "settings.json";
  write_file(settings, json.end_object().end_object().take());
  spec.words.insert(spec.words.end(), {"--settings", settings, "--model", backend.model});
}

// A JSON string is a TOML string too.
void configure_codex(const AgentBackend& backend, const std::filesystem::path& /*folder*/,
                     fleet::Process::Spec& spec) {
  const auto quoted = [](const std::string& text) { return JsonWriter().string(text).take(); };
  spec.environment["TANDEM_API_KEY"] = backend.key;
  for (const std::string& setting :
       {"model=" + quoted(backend.model), "review_model=" + quoted(backend.model),
        std::string(R"(model_provider="tandem-launch")"),
        fmt::format("model_context_window={}", backend.context),
        fmt::format("model_auto_compact_token_limit={}", backend.context - output_room(backend)),
        std::string(R"(web_search="disabled")"),
        fmt::format(
            R"(model_providers.tandem-launch={{name="tandem",base_url={},wire_api="responses",)"
            R"(env_key="TANDEM_API_KEY",stream_idle_timeout_ms={}}})",
            quoted(backend.url + "/v1"), 1000 * kPatienceSeconds)}) {
    spec.words.insert(spec.words.end(), {"-c", setting});
  }
}

// A key in aider's own settings would overrule the variable, so it goes with the model's.
void configure_aider(const AgentBackend& backend, const std::filesystem::path& folder,
                     fleet::Process::Spec& spec) {
  const std::string model = "openai/" + backend.model;
  JsonWriter facts;
  facts.begin_object()
      .key(model)
      .begin_object()
      .key("litellm_provider")
      .string("openai")
      .key("mode")
      .string("chat");
  facts.key("max_input_tokens").integer(backend.context - output_room(backend));
  facts.key("max_output_tokens")
      .integer(output_room(backend))
      .key("max_tokens")
      .integer(output_room(backend));
  facts.key("input_cost_per_token").integer(0).key("output_cost_per_token").integer(0);
  write_file(folder / "facts.json", facts.end_object().end_object().take());
  JsonWriter settings;
  settings.begin_list()
      .begin_object()
      .key("name")
      .string("aider/extra_params")
      .key("extra_params")
      .begin_object();
  settings.key("api_key").string(backend.key).key("api_base").string(backend.url + "/v1");
  write_file(folder / "settings.yml", settings.end_object().end_object().end_list().take());
  spec.environment["OPENAI_API_KEY"] = backend.key;
  spec.words.insert(spec.words.end(),
                    {"--model", model, "--weak-model", model, "--editor-model", model,
                     "--model-metadata-file", folder / "facts.json", "--model-settings-file",
                     folder / "settings.yml", "--timeout", std::to_string(kPatienceSeconds)});
}

constexpr CodingAgent kCodingAgents[]{
    {"aider", "pip install aider-chat", configure_aider},
    {"claude", "npm install -g @anthropic-ai/claude-code", configure_claude},
    {"codex", "npm install -g @openai/codex", configure_codex}};

}  // namespace

std::span<const CodingAgent> coding_agents() { return kCodingAgents; }

}  // namespace tandem::cli
