tandem_units(units APART main.cpp)
add_executable(tandem main.cpp ${units})
set_source_files_properties(main.cpp PROPERTIES
                            COMPILE_DEFINITIONS TANDEM_VERSION="${PROJECT_VERSION}")
tandem_optimize(tandem cold)
target_link_libraries(tandem PRIVATE tandem_bench tandem_engine tandem_fleet tandem_gateway
                      tandem_worker tandem_text
                      CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::editline)
add_dependencies(tandem tandem_packs)
install(TARGETS tandem RUNTIME DESTINATION bin)
