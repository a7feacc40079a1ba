tandem_library(fleet PUBLIC tandem_gateway tandem_server
               PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto tomlplusplus::tomlplusplus)
# Nothing here is on a request's way.
target_compile_options(tandem_fleet PRIVATE $<$<CONFIG:Release>:-O1>)
