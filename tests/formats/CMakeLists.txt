tandem_test(formats tandem_formats)

# Lets the end-to-end tests compare what we read with what Python's packages read.
add_executable(dump_checkpoint tools/dump_checkpoint.cpp)
set_target_properties(dump_checkpoint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_link_libraries(dump_checkpoint PRIVATE tandem_formats)
