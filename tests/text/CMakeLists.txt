tandem_test(text tandem_text)

add_executable(text_probe tools/text_probe.cpp)
set_target_properties(text_probe PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_compile_options(text_probe PRIVATE -O0)
target_link_libraries(text_probe PRIVATE tandem_text)
