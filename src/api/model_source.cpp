#include "api/model_source.h"

#include <algorithm>

#include "serving/errors.h"

namespace tandem::api {
namespace {

// Stands in for a request's task until its model is loaded.
struct ModelWait final : serving::Task {
  ModelSource::Ready ready;
};

}  // namespace

std::optional<size_t> find_model(std::string_view name, std::span<const OfferedModel> models) {
  auto found = std::ranges::find_if(models, [&](const OfferedModel& each) {
    return std::ranges::count(each.model->names, name) > 0;
  });
  if (found == models.end())
    found = std::ranges::find_if(
        models, [&](const OfferedModel& each) { return is_alias(name, each.model->aliases); });
  return found == models.end() ? std::nullopt : std::optional<size_t>(found - models.begin());
}

size_t choose_model(std::string_view name, const ModelType* type,
                    std::span<const OfferedModel> models) {
  if (const std::optional<size_t> named = find_model(name, models)) return *named;
  if (models.empty())
    fail<serving::UnknownModel>("There is no model here yet. Get one with 'tandem pull MODEL'.");
  const auto is_of_type = [&](const OfferedModel& each) {
    return each.model->type != nullptr && (type == nullptr || each.model->type == type) &&
           each.model->parent.empty();
  };
  auto found = std::ranges::find_if(models, is_of_type);
  if (found == models.end()) {
    found = std::ranges::find_if(
        models, [](const OfferedModel& each) { return each.model->type == nullptr; });
  }
  const size_t likeliest = found == models.end() ? 0 : found - models.begin();
  const std::string example = requested_name(name, *models[likeliest].model);
  if (std::ranges::count_if(models, is_of_type) <= 1) return likeliest;
  throw serving::FieldError(
      fmt::format("There are several models here. Send a JSON object whose 'model' is "
                  "one of /v1/models, such as '{}'.",
                  example),
      "model", "missing_required_parameter");
}

void check_model_type(const ServedModel& model, const ModelType* type) {
  if (type == nullptr ? model.tokenizer != nullptr || model.type == &kTextModel
                      : model.type == type)
    return;
  throw serving::FieldError(
      fmt::format("'{}' is {}. Use it at {}, or name {}.", printable(model.names.front()),
                  model.type->noun, model.type->path, (type != nullptr ? type : &kTextModel)->noun),
      "model", "wrong_model_type");
}

std::shared_ptr<serving::Task> with_model(ModelSource& source, std::string_view name,
                                          const ModelType* type,
                                          std::function<void(const ModelLease&)> use,
                                          serving::TaskHandle::OnError on_error) {
  const auto check_and_use = [type, use = std::move(use)](const ModelLease& lease) {
    check_model_type(*lease->model, type);
    use(lease);
  };
  if (const ModelLease sole = source.sole()) {
    check_and_use(sole);
    return nullptr;
  }
  const std::vector<OfferedModel> offered = source.offered();
  const size_t index = choose_model(name, type, offered);
  // Nothing is loaded for a request that is bound to fail.
  if (const ServedModel& model = *offered[index].model; model.type != nullptr)
    check_model_type(model, type);

  auto wait = std::make_shared<ModelWait>();
  wait->ready = [check_and_use, on_error = std::move(on_error)](const ModelLease& lease,
                                                                const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
      check_and_use(lease);
    } catch (const std::exception& error) {
      on_error(error);
    }
  };
  const ModelLease lease =
      source.lease(index, std::shared_ptr<ModelSource::Ready>(wait, &wait->ready));
  if (!lease) return wait;
  check_and_use(lease);
  return nullptr;
}

}  // namespace tandem::api
