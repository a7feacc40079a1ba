tandem_test(runtime tandem_runtime tandem_test_packs rapidcheck)

# Real libraries, each wrong or unusual in the one way that its name says.
set(folder ${CMAKE_BINARY_DIR}/tests/odd-packs)
foreach(oddity unsupported unresolved probe_fails probe_miscounts no_probe no_table other_abi
               wrong_rope wrong_layout wrong_merge own_numerics own_numerics_wrong partial
               other_device gpu_with_cpu_numerics)
  add_library(tandem-pack-${oddity} MODULE packs/odd_pack.cpp)
  set_target_properties(tandem-pack-${oddity} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${folder})
  target_link_libraries(tandem-pack-${oddity} PRIVATE tandem_abi tandem_test_packs ${CMAKE_DL_LIBS})
  target_compile_definitions(tandem-pack-${oddity} PRIVATE ODDITY="${oddity}" ODDITY_${oddity})
  add_dependencies(runtime_tests tandem-pack-${oddity})
endforeach()
target_compile_definitions(runtime_tests PRIVATE TANDEM_ODD_PACKS="${folder}")
