tandem_library(fleet SPEED cold APART kubernetes/chart.cpp PUBLIC tandem_gateway tandem_worker
               PRIVATE Boost::headers nlohmann_json::nlohmann_json OpenSSL::Crypto tomlplusplus::tomlplusplus
                       PkgConfig::yaml)

set(chart ${PROJECT_SOURCE_DIR}/packaging/helm/tandem)
file(GLOB_RECURSE chart_files CONFIGURE_DEPENDS ${chart}/*)
set_property(SOURCE kubernetes/chart.cpp PROPERTY COMPILE_DEFINITIONS TANDEM_CHART_FOLDER="${chart}")
set_property(SOURCE kubernetes/chart.cpp PROPERTY OBJECT_DEPENDS ${chart_files})
