tandem_library(runtime SPEED hot APART packs/pack_loader.cpp
               PUBLIC tandem_formats tandem_abi
               PRIVATE tandem-pack-portable ${CMAKE_DL_LIBS})
list(JOIN TANDEM_SHIPPED_PACKS ":" shipped)
set_source_files_properties(packs/pack_loader.cpp PROPERTIES COMPILE_DEFINITIONS
  "TANDEM_SHIPPED_PACKS=\"${shipped}\";TANDEM_PACK_FOLDER=\"${TANDEM_PACK_FOLDER}\"")
