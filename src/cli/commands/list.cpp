#include "base/byte_size.h"
#include "base/log.h"
#include "base/utc_time.h"
#include "cli/command.h"
#include "cli/flags/flag_values.h"
#include "fleet/table.h"
#include "hub/local_models.h"
#include "json/writer.h"

namespace tandem::cli {
namespace {

std::string local_models_json(const std::vector<hub::LocalModel>& models) {
  JsonWriter json;
  json.begin_object().key("version").integer(1).key("models").begin_list();
  for (const hub::LocalModel& model : models) {
    json.begin_object().key("name").string(model.name).key("source").string(model.source_name());
    json.key("path")
        .string(model.path.string())
        .key("bytes")
        .integer(static_cast<int64_t>(model.bytes));
    json.key("modified").string(format_utc("%FT%TZ", model.modified)).end_object();
  }
  return json.end_list().end_object().take() + "\n";
}

std::string local_models_table(const std::vector<hub::LocalModel>& models) {
  fleet::Table table{{"NAME", "SIZE", "MODIFIED", "SOURCE"}};
  for (const hub::LocalModel& model : models) {
    table.push_back({model.name, format_bytes(model.bytes), format_utc("%F", model.modified),
                     std::string(model.source_name())});
  }
  return fleet::lay_out(table);
}

class List : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--models-dir", folders_, "Also list the models in these folders", "DIR");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    check_model_folders(folders_);
    const std::vector<std::filesystem::path> folders(folders_.begin(), folders_.end());
    const std::vector<hub::LocalModel> models = hub::list_local_models(folders);
    print(json_ ? local_models_json(models) : local_models_table(models));
    if (models.empty() && !json_)
      log::info("there is no model on this machine yet. Get one with 'tandem pull MODEL'.");
  }

 private:
  std::vector<std::string> folders_;
  bool json_ = false;
};

const Registration<List> kList("list", "List the models on this machine");

}  // namespace
}  // namespace tandem::cli
