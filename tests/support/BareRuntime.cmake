# bare_runtime: the sources that record and run a model, and need no library but fmt's header.
set(bare_runtime exec/arena exec/batch exec/device_lock exec/eager exec/fair_mutex exec/host_rows
                 exec/op_sequence exec/plan exec/step_graphs exec/thread_pool graph/fusion
                 graph/graph graph/layer_state graph/op_examples graph/ops graph/program
                 graph/recorder graph/state_layout graph/weights packs/pack packs/self_test
                 packs/synthetic_weights profile/op_run split/gather split/split_program)
list(TRANSFORM bare_runtime PREPEND runtime/)
list(PREPEND bare_runtime base/affinity formats/dtype)
list(TRANSFORM bare_runtime REPLACE "(.+)" "${CMAKE_CURRENT_LIST_DIR}/../../src/\\1.cpp")
