tandem_library(runtime SPEED hot APART packs/pack_loader.cpp
               PUBLIC tandem_formats tandem_abi
               PRIVATE tandem-pack-portable PkgConfig::hwloc ${CMAKE_DL_LIBS})
target_include_directories(tandem_runtime PUBLIC ${PROJECT_SOURCE_DIR}/modules)
list(JOIN TANDEM_SHIPPED_PACKS ":" shipped)
set_source_files_properties(packs/pack_loader.cpp PROPERTIES COMPILE_DEFINITIONS
  "TANDEM_SHIPPED_PACKS=\"${shipped}\";TANDEM_PACK_FOLDER=\"${TANDEM_PACK_FOLDER}\"")
