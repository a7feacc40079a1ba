# Serving and training across machines. Without Open MPI, the program is built without it.
pkg_check_modules(mpi ompi-c)
if(mpi_FOUND)
  add_library(tandem-mpi MODULE ranks_module.cpp)
  # The program loads the library first, so that the package does not depend on it.
  target_include_directories(tandem-mpi SYSTEM PRIVATE ${mpi_INCLUDE_DIRS})
  target_compile_definitions(tandem-mpi PRIVATE OMPI_SKIP_MPICXX)
  set_target_properties(tandem-mpi PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${TANDEM_PACK_FOLDER})
  add_dependencies(tandem_packs tandem-mpi)
  install(TARGETS tandem-mpi LIBRARY DESTINATION ${TANDEM_PACK_FOLDER})
endif()
