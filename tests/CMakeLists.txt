find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(tandem_test_support INTERFACE)
target_include_directories(tandem_test_support INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(tandem_test_support INTERFACE
                           TANDEM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(tandem_test_support INTERFACE tandem_base GTest::gmock GTest::gtest_main)

add_subdirectory(base)
add_subdirectory(formats)
add_subdirectory(text)
add_subdirectory(runtime)
add_subdirectory(models)
add_subdirectory(engine)
add_subdirectory(cross)
add_subdirectory(tools)
