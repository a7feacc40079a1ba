#pragma once

#include <optional>
#include <string>
#include <vector>

#include "api/field.h"
#include "json/writer.h"

namespace tandem::api::ollama {

// An entry of /v1/models. It may be another server's, so any member may be missing.
class Listed {
 public:
  explicit Listed(jinja::Value entry) : entry_(std::move(entry)) {}

  [[nodiscard]] std::string name() const { return text({"id"}); }
  [[nodiscard]] std::vector<std::string> words(std::string_view list) const;
  [[nodiscard]] std::vector<std::string> aliases() const { return words("aliases"); }
  [[nodiscard]] bool is_tandem() const { return text({"owned_by"}) == "tandem"; }
  [[nodiscard]] bool is_embedder() const { return text({"type"}) == "embedding"; }
  // Ollama's clients can use only language models and embedding models.
  [[nodiscard]] bool is_usable() const;
  [[nodiscard]] bool is_loaded() const;
  [[nodiscard]] int64_t context() const;  // This is 0 if it is not known.
  [[nodiscard]] bool lacks_modelfile_prompt() const {
    return at({"lacks_modelfile_prompt"}).truthy();
  }
  [[nodiscard]] std::string tag_name() const;
  [[nodiscard]] bool lacks_chat() const {
    return at({"features"}).is(jinja::Value::Type::list) && !has("features", "chat");
  }
  // Returns true if neither the model's files nor its operator chose how to sample.
  [[nodiscard]] bool lacks_sampling() const;

  // Writes it as /api/tags does, or with `as_loaded`, as /api/ps does.
  void write_tag(const std::string& tag, bool as_loaded, JsonWriter& json) const;
  [[nodiscard]] std::string show() const;

 private:
  using Path = std::initializer_list<std::string_view>;
  [[nodiscard]] jinja::Value at(Path path) const;
  [[nodiscard]] std::string text(Path path) const;
  [[nodiscard]] int64_t count(Path path) const;
  [[nodiscard]] bool has(std::string_view list, std::string_view word) const;
  [[nodiscard]] std::string architecture() const;
  void write_common(JsonWriter& json) const;
  void write_capabilities(JsonWriter& json) const;

  jinja::Value entry_;
};

class Catalog {
 public:
  // With `awaits_workers`, an empty list means that the models are not ready yet.
  Catalog(std::string_view openai_json, bool awaits_workers);

  // Returns the model that a client means. "NAME:latest" means NAME. Another name gives null, or an
  // UnknownModel.
  [[nodiscard]] const Listed* named(std::string_view name) const;
  [[nodiscard]] const Listed& find(const Field& name) const;
  // Returns the body of /api/tags, or with `only_loaded`, that of /api/ps.
  [[nodiscard]] std::string tags(bool only_loaded) const;

 private:
  std::vector<Listed> models_;
  bool awaits_workers_;
};

// Older clients call the model `name`.
Field model_field(Fields& body);

inline constexpr const char* kTimeFormat = "%FT%TZ";

}  // namespace tandem::api::ollama
