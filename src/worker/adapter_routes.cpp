#include "worker/adapter_routes.h"

#include "api/admin_body.h"
#include "serving/handler.h"
#include "worker/worker_options.h"

namespace tandem::worker {
namespace {

// vLLM's clients look for these words.
void report_adapter(serving::Handler& handler, const std::string& name, std::string_view change) {
  handler.respond(200, "text/plain; charset=utf-8",
                  fmt::format("Success: LoRA adapter '{}' {} successfully.", name, change),
                  {{"X-Content-Type-Options", "nosniff"}});
}

std::string adapter_name(const api::Field& field) {
  constexpr size_t kLongestName = 256;
  const std::string_view name = *field.required().string();
  if (name.empty() || printable(name, kLongestName) != name)
    field.expect("up to 256 printable characters");
  return std::string(name);
}

}  // namespace

AdapterRoutes::AdapterRoutes(serving::Frontend& frontend, const api::ModelRoutes& routes)
    : loop_(frontend.loop()) {
  const auto check = [this, &frontend, &routes](const http::Request& request) {
    frontend.check_admin(request);
    routes.check_available();
    if (models_ == nullptr)
      throw http::StatusError(404, "unknown_route",
                              "This server takes no adapters. Start it with --enable-lora.");
  };
  for (const auto& [path, serve] : {std::pair{"/v1/load_lora_adapter", &AdapterRoutes::load},
                                    {"/v1/unload_lora_adapter", &AdapterRoutes::unload}}) {
    frontend.routes().add(
        {"POST", path, serving::Route::Access::own, check,
         [this, serve = serve](serving::Handler& handler, const serving::BodyPtr& body) {
           (this->*serve)(handler, api::parse_admin_body(body));
         }});
  }
}

void AdapterRoutes::check_place_for(const std::string& name, bool replaces) const {
  const std::vector<api::OfferedModel> offered = models_->offered();
  const std::optional<size_t> taken = api::find_model(name, offered);
  if (taken == 0) fail<RequestError>("'{}' is the model's own name. Choose another.", name);
  if (taken && !replaces)
    fail<RequestError>(
        "The adapter '{}' has already been loaded. Set 'load_inplace' to replace it.", name);
  if (!taken && offered.size() > kMostAdapters)
    fail<RequestError>("The server has {} adapters, which is the limit. Unload one.",
                       kMostAdapters);
}

void AdapterRoutes::load(serving::Handler& handler, api::Fields body) {
  const NamedAdapter named{adapter_name(body["lora_name"]),
                           std::string(*body["lora_path"].required().string())};
  const bool replaces = body["load_inplace"].boolean().value_or(false);
  body.report_unread();
  check_place_for(named.name, replaces);
  serving::TaskHandle::attach(loop_, handler)
      .offload(loader_, handler.context(), [this, &handler, named, replaces] {
        try {
          return serving::TaskHandle::Continuation(
              [this, &handler, name = named.name, replaces, adapted = runner_->adapted(named)] {
                check_place_for(name, replaces);
                models_->add_adapter(adapted);
                report_adapter(handler, name, "added");
              });
        } catch (const Error& error) {
          throw serving::FieldError(error.what(), "lora_path");
        }
      });
}

void AdapterRoutes::unload(serving::Handler& handler, api::Fields body) {
  const std::string name = adapter_name(body["lora_name"]);
  if (!models_->remove_adapter(name))
    throw serving::NotFound(fmt::format("There is no adapter '{}'. /v1/models lists them.", name),
                            "lora_name", "model_not_found");
  report_adapter(handler, name, "removed");
}

}  // namespace tandem::worker
