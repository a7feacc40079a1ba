tandem_library(text SPEED warm PUBLIC tandem_json
               PRIVATE tandem_formats simdjson::simdjson PkgConfig::pcre2 PkgConfig::utf8proc)
if(TANDEM_SANITIZE)
  # The tests run the grammar compiler to the end of its budget, which takes minutes unoptimised.
  set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/grammar.unit.cpp APPEND PROPERTY COMPILE_OPTIONS -O1)
endif()
