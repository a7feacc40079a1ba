tandem_library(text PUBLIC tandem_base nlohmann_json::nlohmann_json
               PRIVATE tandem_formats simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
# Text handling gains nothing from -O3 but build time.
target_compile_options(tandem_text PRIVATE $<$<CONFIG:Release>:-O2>)
