tandem_library(serving SPEED warm APART console.cpp
  PUBLIC tandem_engine tandem_history tandem_http tandem_text tandem_tracing PkgConfig::prometheus
  PRIVATE OpenSSL::Crypto simdjson::simdjson)

file(GLOB console_files CONFIGURE_DEPENDS console/*)
set_property(SOURCE console.cpp PROPERTY COMPILE_DEFINITIONS
  TANDEM_CONSOLE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/console"
  TANDEM_MARKED_SCRIPT="${TANDEM_MARKED_SCRIPT}"
  TANDEM_HIGHLIGHT_SCRIPT="${TANDEM_HIGHLIGHT_SCRIPT}"
  TANDEM_KATEX_SCRIPT="${TANDEM_KATEX_SCRIPT}")
set_property(SOURCE console.cpp PROPERTY OBJECT_DEPENDS ${console_files} ${TANDEM_MARKED_SCRIPT}
  ${TANDEM_HIGHLIGHT_SCRIPT} ${TANDEM_KATEX_SCRIPT})
