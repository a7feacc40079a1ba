add_executable(dump_logits dump_logits.cpp)
set_target_properties(dump_logits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_link_libraries(dump_logits PRIVATE tandem_engine)

add_executable(dump_draft_logits dump_draft_logits.cpp)
set_target_properties(dump_draft_logits PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
target_include_directories(dump_draft_logits PRIVATE ..)
target_link_libraries(dump_draft_logits PRIVATE tandem_train)
