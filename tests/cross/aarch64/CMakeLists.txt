# The packs and the sources that decide a bit, which need no library built for the other CPU.
cmake_minimum_required(VERSION 3.25)
project(tandem_aarch64 CXX)
set(root ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
include(${root}/cmake/Toolchain.cmake)
include(${root}/cmake/Units.cmake)
add_subdirectory(${root}/packs/cpu packs)

include(../../support/BareRuntime.cmake)
set(sources base/portable_math models/layers/rope_frequencies engine/logits engine/sampling/sampler)
list(TRANSFORM sources REPLACE "(.+)" "${root}/src/\\1.cpp")
tandem_unit(unit numerics ${sources} ${bare_runtime})

add_executable(digest ../digest.cpp ${unit})
target_include_directories(digest PRIVATE ${root}/src ${root}/tests)
target_compile_definitions(digest PRIVATE FMT_HEADER_ONLY)
target_compile_options(digest PRIVATE -O2 -idirafter ${TANDEM_FMT_HEADERS})
target_link_libraries(digest PRIVATE tandem-pack-portable)
