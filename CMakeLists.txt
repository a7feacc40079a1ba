cmake_minimum_required(VERSION 3.25)
project(tandem VERSION 0.1.0 DESCRIPTION "A model server for CPUs" LANGUAGES C CXX)

option(TANDEM_TESTS "Build the unit tests" OFF)
option(TANDEM_FUZZ "Build the libFuzzer targets (needs Clang)" OFF)
option(TANDEM_PORTABLE "Build with the libraries of CONDA_PREFIX, and install them too" OFF)
option(TANDEM_WERROR "Treat warnings as errors" OFF)
set(TANDEM_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Units.cmake)
include(cmake/Targets.cmake)

enable_testing() # Before the packs, or their own tests would be built and never run.
add_subdirectory(packs/cpu)
add_subdirectory(packs/cuda)
add_subdirectory(modules/mpi)
if(NOT TANDEM_PORTABLE)
  add_subdirectory(modules/audio)
  add_subdirectory(modules/odbc)
endif()
add_subdirectory(src)

if(TANDEM_TESTS)
  add_subdirectory(tests)
endif()
if(TANDEM_FUZZ OR (TANDEM_TESTS AND NOT TANDEM_SANITIZE))
  add_subdirectory(tests/fuzz)
endif()

include(cmake/Packaging.cmake)
