find_package(GTest REQUIRED)
include(GoogleTest)

# Packs that only tests load: the portable one as a library, and others on emulated instructions.
add_library(tandem-pack-portable-module MODULE ../supported.cpp
            $<TARGET_OBJECTS:tandem-kernels-portable>)
target_link_libraries(tandem-pack-portable-module PRIVATE tandem_abi)
target_link_options(tandem-pack-portable-module PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../exports.map)

set(names ${TANDEM_SHIPPED_PACKS})
macro(emulate isa)
  tandem_cpu_pack(${isa}-emulated MODULE ISA ${isa} PRIORITY 1 NEEDS AVX2 FLAGS ${narrow} -O1
                  -Wno-psabi "-DTANDEM_INTRINSICS_HEADER=\"tests/${isa}_emulated.h\"")
  list(APPEND names ${isa}-emulated)
endmacro()
if(avx512 IN_LIST names AND NOT TANDEM_SANITIZE)
  emulate(avxvnni)
  emulate(avx512)
  emulate(amx)
endif()

# Tests that link this get the vector packs' paths as TANDEM_PACK_FILES, separated by colons.
add_library(tandem_test_packs INTERFACE)
set(files "")
foreach(name IN LISTS names)
  list(APPEND files $<TARGET_FILE:tandem-pack-${name}>)
  add_dependencies(tandem_test_packs tandem-pack-${name})
endforeach()
list(JOIN files ":" files)
add_dependencies(tandem_test_packs tandem-pack-portable-module)
target_compile_definitions(tandem_test_packs INTERFACE TANDEM_PACK_FILES="${files}"
                           TANDEM_PORTABLE_FILE="$<TARGET_FILE:tandem-pack-portable-module>")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tandem_unit(unit cpu_pack_tests ${sources})
add_executable(cpu_pack_tests ${unit})
set_target_properties(cpu_pack_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_compile_options(cpu_pack_tests PRIVATE -O1)
target_link_libraries(cpu_pack_tests PRIVATE tandem_abi tandem_test_packs GTest::gtest_main
                      ${CMAKE_DL_LIBS})
gtest_discover_tests(cpu_pack_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES)
