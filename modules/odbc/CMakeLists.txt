# Reaches databases through ODBC. Without unixODBC, the program is built without it.
pkg_check_modules(odbc IMPORTED_TARGET odbc)
if(odbc_FOUND)
  add_library(tandem-odbc MODULE odbc_module.cpp)
  target_link_libraries(tandem-odbc PRIVATE Boost::headers PkgConfig::odbc)
  set_target_properties(tandem-odbc PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${TANDEM_PACK_FOLDER})
  add_dependencies(tandem_packs tandem-odbc)
  install(TARGETS tandem-odbc LIBRARY DESTINATION ${TANDEM_PACK_FOLDER})
endif()
