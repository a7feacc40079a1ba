# A folder is a target: these functions build every source file below the folder that they name.

# tandem_library(FOLDER [PUBLIC lib...] [PRIVATE lib...]) makes tandem_FOLDER from src/FOLDER.
function(tandem_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp)
  add_library(tandem_${folder} STATIC ${sources})
  target_include_directories(tandem_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tandem_${folder} ${ARGN})
endfunction()

# tandem_test(FOLDER lib...) makes FOLDER_tests from tests/FOLDER/*.cpp.
function(tandem_test folder)
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
  add_executable(${folder}_tests ${sources})
  set_target_properties(${folder}_tests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  # Test bodies are slow to optimise and gain nothing from it.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_link_libraries(${folder}_tests PRIVATE tandem_test_support ${ARGN})
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()
