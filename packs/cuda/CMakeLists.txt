# The pack for NVIDIA GPUs, if there is a toolkit. This folder also builds alone, with its tests:
# cmake -S packs/cuda -DTANDEM_TESTS=ON
cmake_minimum_required(VERSION 3.25)
if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  project(tandem_cuda_pack CXX)
  include(../../cmake/Toolchain.cmake)
  include(../../cmake/Units.cmake)
  enable_testing()
  set(TANDEM_PACK_FOLDER lib/tandem)
endif()

set(TANDEM_CUDA AUTO CACHE STRING "Build the CUDA pack: ON, OFF, or AUTO if nvcc is found")
set(TANDEM_CUDA_ARCHITECTURES "80-real;90" CACHE STRING "As CMAKE_CUDA_ARCHITECTURES takes them")
if(NOT TANDEM_CUDA)
  return()
endif()

include(FindToolkit.cmake)
if(toolkit_fault AND TANDEM_CUDA STREQUAL AUTO)
  message(NOTICE "The CUDA pack and its tests are left out: ${toolkit_fault}")
  return()
elseif(toolkit_fault)
  message(FATAL_ERROR "The CUDA pack cannot be built: ${toolkit_fault}\n"
                      "Install CUDA 12 or later with cuBLAS and NVTX, or set TANDEM_CUDA to OFF.")
endif()

file(GLOB host_sources CONFIGURE_DEPENDS *.cpp)
file(GLOB kernel_sources CONFIGURE_DEPENDS *.cu)

# What the real pack and the emulated one have in common.
function(tandem_cuda_pack target folder cublas_folder cublas_name)
  add_library(${target} MODULE ${ARGN})
  set(source ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME tandem-pack-cuda
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${folder})
  target_include_directories(${target} PRIVATE ${source}/../../include)
  target_include_directories(${target} SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(${target} PRIVATE TANDEM_CUBLAS_FOLDER="${cublas_folder}"
                             TANDEM_CUBLAS_NAME="${cublas_name}")
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS})
  # CUDA's runtime cannot be unloaded once it has started.
  target_link_options(${target} PRIVATE LINKER:--version-script=${source}/exports.map
                      LINKER:-z,nodelete)
endfunction()

if(TANDEM_TESTS)
  add_subdirectory(tests)
endif()
if(TANDEM_SANITIZE)
  return()
endif()

set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
set(CMAKE_CUDA_ARCHITECTURES ${TANDEM_CUDA_ARCHITECTURES})
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static)
enable_language(CUDA)
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20) # CMake knows this only from 3.25.2 on.
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

tandem_unit(host host ${host_sources})
tandem_unit(kernels kernels ${kernel_sources})
# Without fusing of its own, the compiler gives a row the same bits in each variant of a kernel.
set(nvcc_flags --fmad=false -lineinfo $<$<BOOL:${TANDEM_WERROR}>:--Werror=all-warnings>)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CUDA COMPILE_OPTIONS "${nvcc_flags}")
set(cublas_folder ${CUDAToolkit_LIBRARY_DIR})
if(CUDA_cublas_LIBRARY)
  cmake_path(GET CUDA_cublas_LIBRARY PARENT_PATH cublas_folder)
endif()
tandem_cuda_pack(tandem-pack-cuda ${TANDEM_PACK_FOLDER} ${cublas_folder}
                 libcublas.so.${CUDAToolkit_VERSION_MAJOR} ${host} ${kernels})
# The runtime is linked in, and the driver and cuBLAS are opened later, so the pack loads anywhere.
set_target_properties(tandem-pack-cuda PROPERTIES LINKER_LANGUAGE CXX)
target_link_options(tandem-pack-cuda PRIVATE LINKER:--no-undefined)
if(TARGET tandem_packs)
  add_dependencies(tandem_packs tandem-pack-cuda)
endif()
install(TARGETS tandem-pack-cuda LIBRARY DESTINATION ${TANDEM_PACK_FOLDER})
