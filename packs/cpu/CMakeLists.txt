# The CPU packs. This folder also builds alone, with its tests: cmake -S packs/cpu -DTANDEM_TESTS=ON
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(tandem_cpu_packs CXX)
  include(../../cmake/Toolchain.cmake)
  include(../../cmake/Units.cmake)
  enable_testing()
endif()

# The program looks here, relative to its own folder, in the build tree and once installed.
set(TANDEM_PACK_FOLDER lib/tandem CACHE INTERNAL "")

add_library(tandem_abi INTERFACE)
target_include_directories(tandem_abi INTERFACE ${CMAKE_CURRENT_SOURCE_DIR}/../../include)

# tandem_cpu_pack(NAME STATIC|MODULE ISA header PRIORITY n [FLAGS flag...] [NEEDS feature...])
function(tandem_cpu_pack name kind)
  cmake_parse_arguments(PACK "" "ISA;PRIORITY" "FLAGS;NEEDS" ${ARGN})
  set(folder ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/recurrent/*.cpp
       ${folder}/sparse/*.cpp)
  list(FILTER sources EXCLUDE REGEX "/supported.cpp$")

  tandem_unit(unit ${name} ${sources})
  add_library(tandem-kernels-${name} OBJECT ${unit})
  target_link_libraries(tandem-kernels-${name} PRIVATE tandem_abi)
  target_include_directories(tandem-kernels-${name} PRIVATE ${folder})
  target_compile_options(tandem-kernels-${name} PRIVATE ${PACK_FLAGS} -fno-exceptions
                         -fno-semantic-interposition)
  if(TANDEM_SANITIZE MATCHES undefined)
    # These checks keep every unrolled lambda's captures in memory, and a pack then takes several
    # minutes to compile. ASan still checks each access.
    target_compile_options(tandem-kernels-${name} PRIVATE -fno-sanitize-address-use-after-scope
                           -fno-sanitize=null,alignment,object-size,pointer-overflow,vptr)
  endif()
  target_compile_definitions(tandem-kernels-${name} PRIVATE TANDEM_PACK_NAME="${name}"
                             TANDEM_ISA_HEADER="isa/${PACK_ISA}.h"
                             TANDEM_PACK_PRIORITY=${PACK_PRIORITY})

  add_library(tandem-pack-${name} ${kind} ${folder}/supported.cpp
              $<TARGET_OBJECTS:tandem-kernels-${name}>)
  target_link_libraries(tandem-pack-${name} PUBLIC tandem_abi)
  list(TRANSFORM PACK_NEEDS PREPEND TANDEM_NEEDS_)
  target_compile_definitions(tandem-pack-${name} PRIVATE ${PACK_NEEDS})
  if(kind STREQUAL MODULE)
    target_link_options(tandem-pack-${name} PRIVATE LINKER:--version-script=${folder}/exports.map)
  endif()
endfunction()

tandem_cpu_pack(portable STATIC ISA portable PRIORITY 0)

option(TANDEM_ALL_PACKS "Build the packs for other CPUs too" ON)

set(x86_packs avx2 avxvnni avx512bw avx512 amx)
set(shipped "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(shipped ${x86_packs})
  if(TANDEM_SANITIZE OR NOT TANDEM_ALL_PACKS)
    # Packs are slow to compile, so only the widest that this CPU runs is built.
    file(STRINGS /proc/cpuinfo cpu_flags REGEX "^flags" LIMIT_COUNT 1)
    if(cpu_flags MATCHES amx_int8)
      set(shipped avx512 amx)  # The system may refuse AMX.
    elseif(cpu_flags MATCHES avx512_vnni)
      set(shipped avx512)
    elseif(cpu_flags MATCHES avx512bw)
      set(shipped avx512bw)
    elseif(cpu_flags MATCHES avx_vnni)
      set(shipped avxvnni)
    else()
      set(shipped avx2)
    endif()
  endif()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  set(shipped neon i8mm)
endif()

set(narrow -mavx2 -mfma -mf16c)
set(wide ${narrow} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
set(avx2_pack PRIORITY 20 NEEDS AVX2 FLAGS ${narrow} -mtune=haswell)
set(avxvnni_pack PRIORITY 22 NEEDS AVX2 AVXVNNI FLAGS ${narrow} -mavxvnni -mtune=icelake-client)
set(avx512bw_pack PRIORITY 25 NEEDS AVX2 AVX512 FLAGS ${wide} -mtune=skylake-avx512)
set(avx512_pack PRIORITY 30 NEEDS AVX2 AVX512 VNNI FLAGS ${wide} -mavx512vnni -mtune=icelake-server)
set(amx_pack PRIORITY 35 NEEDS AVX2 AVX512 VNNI AMX
             FLAGS ${wide} -mavx512vnni -mamx-tile -mamx-int8 -mtune=icelake-server)
set(neon_pack PRIORITY 20 NEEDS DOTPROD FLAGS -march=armv8.2-a+dotprod)
set(i8mm_pack PRIORITY 25 NEEDS DOTPROD I8MM FLAGS -march=armv8.2-a+dotprod+i8mm)
set(TANDEM_SHIPPED_PACKS ${shipped} CACHE INTERNAL "")

# A pack that an earlier build left here would be loaded, and would never be brought up to date.
set(left_out ${x86_packs})
list(REMOVE_ITEM left_out ${shipped})
foreach(name IN LISTS left_out)
  file(REMOVE ${CMAKE_BINARY_DIR}/${TANDEM_PACK_FOLDER}/libtandem-pack-${name}.so)
endforeach()

add_custom_target(tandem_packs)
foreach(name IN LISTS shipped)
  tandem_cpu_pack(${name} MODULE ISA ${name} ${${name}_pack})
  set_target_properties(tandem-pack-${name} PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${TANDEM_PACK_FOLDER})
  add_dependencies(tandem_packs tandem-pack-${name})
  install(TARGETS tandem-pack-${name} LIBRARY DESTINATION ${TANDEM_PACK_FOLDER})
endforeach()

if(TANDEM_TESTS)
  add_subdirectory(tests)
endif()
