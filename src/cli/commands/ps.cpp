#include <algorithm>

#include "base/byte_size.h"
#include "base/environment.h"
#include "base/utc_time.h"
#include "bench/remote_server.h"
#include "cli/command.h"
#include "fleet/table.h"
#include "json/writer.h"

namespace tandem::cli {
namespace {

class Ps : public Command {
 public:
  void declare(Flags& flags) override {
    flags.add("--url", server_.url, "The server or gateway: http://127.0.0.1:8000 by default",
              "URL");
    flags.add("--api-key", server_.api_key, "Its key; or TANDEM_API_KEY", "KEY");
    flags.add("--json", json_, "Print one JSON object");
  }

  void run() override {
    if (!server_.api_key) server_.api_key = environment("TANDEM_API_KEY");
    fleet::Table table{{"NAME", "MEMORY", "CONTEXT", "UNLOADS IN"}};
    JsonWriter json;
    json.begin_object().key("version").integer(1).key("models").begin_list();
    for (const JsonValue& model : server_.list_models()) {
      if (model["status"].string().value_or("loaded") != "loaded") continue;
      const std::string name = model["id"].string().value_or("");
      const std::optional<int64_t> bytes = model["memory_bytes"].integer();
      const std::optional<int64_t> context = model["max_model_len"].integer();
      std::optional<int64_t> left = model["expires_at"].integer();
      if (left)
        left = std::clamp<int64_t>(*left, std::time(nullptr), kLastUnixTime) - std::time(nullptr);
      table.push_back({printable(name, 200), bytes ? format_bytes(*bytes) : "-",
                       context ? std::to_string(*context) : "-",
                       left ? fmt::format("{} s", *left) : "never"});
      json.begin_object().key("name").string(name);
      for (const auto& [key, value] :
           {std::pair{"memory_bytes", bytes}, {"context", context}, {"unloads_in_s", left}})
        value ? json.key(key).integer(*value) : json.key(key).null();
      json.end_object();
    }
    print(json_ ? json.end_list().end_object().take() + "\n" : fleet::lay_out(table));
  }

 private:
  bench::RemoteServer server_{.url = "http://127.0.0.1:8000", .api_key = std::nullopt};
  bool json_ = false;
};

const Registration<Ps> kPs("ps", "List the models that a server has loaded");

}  // namespace
}  // namespace tandem::cli
