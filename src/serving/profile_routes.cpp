#include "serving/profile_routes.h"

#include "json/writer.h"
#include "runtime/profile/profiler_config.h"

namespace tandem::serving {

std::string start_profile(std::string_view body, Profiler& profiler) {
  profiler.start(parse_profile_window(body, profiler.default_window()));
  return R"({"status":"SUCCESS"})";
}

std::string stop_profile(std::string_view /*body*/, Profiler& profiler) {
  JsonWriter json;
  json.begin_object().key("status").string("SUCCESS").key("files").begin_list();
  for (const auto& file : profiler.stop()) json.string(file.string());
  return json.end_list().end_object().take();
}

}  // namespace tandem::serving
