tandem_library(serving SPEED warm APART console.cpp
  PUBLIC tandem_api tandem_http PkgConfig::prometheus
  PRIVATE OpenSSL::Crypto simdjson::simdjson)

file(GLOB console_files CONFIGURE_DEPENDS console/*)
set_source_files_properties(console.cpp PROPERTIES
  COMPILE_DEFINITIONS TANDEM_CONSOLE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/console"
  OBJECT_DEPENDS "${console_files}")
