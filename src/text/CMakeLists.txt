tandem_library(text SPEED warm PUBLIC tandem_json
               PRIVATE tandem_formats simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
