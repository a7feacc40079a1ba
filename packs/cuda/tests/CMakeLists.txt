# The pack's own sources, built for the host against a stand-in for CUDA.
find_package(Boost 1.81 REQUIRED CONFIG COMPONENTS context)
find_package(GTest REQUIRED)
include(GoogleTest)

set(folder tests/emulated-cuda)
file(GLOB sources CONFIGURE_DEPENDS stand_in/*.cpp)
tandem_unit(unit stand_in ${sources})
add_library(cuda-stand-in SHARED ${unit})
set_target_properties(cuda-stand-in PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${folder})
target_include_directories(cuda-stand-in SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_include_directories(cuda-stand-in INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(cuda-stand-in PRIVATE Boost::context)

tandem_unit(unit emulated ${host_sources} ${kernel_sources})
tandem_cuda_pack(tandem-pack-cuda-emulated ${folder} ${CMAKE_BINARY_DIR}/${folder}
                 libcuda-stand-in.so ${unit})
target_include_directories(tandem-pack-cuda-emulated PRIVATE emulation)
target_compile_options(tandem-pack-cuda-emulated PRIVATE -O1 -Wno-unknown-pragmas)
target_link_libraries(tandem-pack-cuda-emulated PRIVATE cuda-stand-in)

# Tests that link this can steer the stand-in, and get the emulated pack's path.
add_library(tandem_emulated_cuda INTERFACE)
add_dependencies(tandem_emulated_cuda tandem-pack-cuda-emulated)
target_link_libraries(tandem_emulated_cuda INTERFACE cuda-stand-in)
target_compile_definitions(tandem_emulated_cuda INTERFACE
                           TANDEM_EMULATED_CUDA_FILE="$<TARGET_FILE:tandem-pack-cuda-emulated>"
                           TANDEM_CUDA_STAND_IN_FILE="$<TARGET_FILE:cuda-stand-in>")

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tandem_unit(unit cuda_pack_tests ${sources})
add_executable(cuda_pack_tests ${unit})
set_target_properties(cuda_pack_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_include_directories(cuda_pack_tests PRIVATE emulation ../../../include)
target_compile_options(cuda_pack_tests PRIVATE -O0)
target_link_libraries(cuda_pack_tests PRIVATE tandem_emulated_cuda GTest::gmock GTest::gtest_main
                      ${CMAKE_DL_LIBS})
gtest_discover_tests(cuda_pack_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
