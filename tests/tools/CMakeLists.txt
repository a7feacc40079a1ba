add_executable(dump_logits dump_logits.cpp)
set_target_properties(dump_logits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_link_libraries(dump_logits PRIVATE tandem_engine)

add_executable(dump_draft_logits dump_draft_logits.cpp)
set_target_properties(dump_draft_logits PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_include_directories(dump_draft_logits PRIVATE ..)
target_link_libraries(dump_draft_logits PRIVATE tandem_train)

add_executable(match_schema match_schema.cpp)
set_target_properties(match_schema PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_compile_options(match_schema PRIVATE -O0)
target_link_libraries(match_schema PRIVATE tandem_test_support tandem_text)

add_executable(dump_image_parts dump_image_parts.cpp)
set_target_properties(dump_image_parts PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_link_libraries(dump_image_parts PRIVATE tandem_diffusion)

# Lets the end-to-end tests compare what we read with what Python's packages read.
add_executable(dump_checkpoint dump_checkpoint.cpp)
set_target_properties(dump_checkpoint PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_link_libraries(dump_checkpoint PRIVATE tandem_models)
