# Finds the toolkit, and sets toolkit_fault if it cannot build the pack. A CPU user's build must not
# fail over an nvcc that lacks a header or rejects the host compiler, so it is tried first.
set(toolkit_fault "")
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  set(toolkit_fault "no nvcc of version 12 or later was found.")
elseif(NOT TANDEM_TRIED_NVCC STREQUAL CUDAToolkit_NVCC_EXECUTABLE)
  set(trial ${CMAKE_CURRENT_BINARY_DIR}/trial.cu)
  file(WRITE ${trial} "#include <cublas_v2.h>\n#include <cuda_profiler_api.h>\n"
                      "#include <nvtx3/nvToolsExt.h>\n#include <span>\n")
  set(host_compiler $ENV{CUDAHOSTCXX} ${CMAKE_CUDA_HOST_COMPILER})
  list(TRANSFORM host_compiler PREPEND -ccbin=)
  execute_process(COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} ${host_compiler} -std=c++20 -arch=sm_80
                          -ptx ${trial} -o ${trial}.ptx
                  RESULT_VARIABLE status OUTPUT_VARIABLE output ERROR_VARIABLE output)
  if(status EQUAL 0)
    set(TANDEM_TRIED_NVCC ${CUDAToolkit_NVCC_EXECUTABLE} CACHE INTERNAL "")
  else()
    set(toolkit_fault "${CUDAToolkit_NVCC_EXECUTABLE} fails on the pack's headers:\n${output}")
  endif()
endif()
