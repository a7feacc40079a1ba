tandem_library(fleet SPEED cold PUBLIC tandem_gateway tandem_worker
               PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto tomlplusplus::tomlplusplus
                       PkgConfig::yaml)
