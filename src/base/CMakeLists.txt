tandem_library(base SPEED hot APART version.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto spdlog::spdlog PkgConfig::utf8proc PkgConfig::xxhash)
set_source_files_properties(version.cpp PROPERTIES
                            COMPILE_DEFINITIONS TANDEM_VERSION="${PROJECT_VERSION}")
