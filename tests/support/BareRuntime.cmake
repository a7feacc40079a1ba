# bare_runtime: the sources that record and run a model, and need no library but fmt's header.
set(bare_runtime arena batch eager fusion graph host_rows op_cost op_sequence pack plan program
                 queue_turn recorder self_test state_layout step_graphs synthetic_weights
                 thread_pool turns weights)
list(TRANSFORM bare_runtime PREPEND runtime/)
list(PREPEND bare_runtime formats/dtype)
list(TRANSFORM bare_runtime REPLACE "(.+)" "${CMAKE_CURRENT_LIST_DIR}/../../src/\\1.cpp")
