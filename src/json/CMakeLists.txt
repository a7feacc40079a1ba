tandem_library(json SPEED warm PUBLIC tandem_base nlohmann_json::nlohmann_json)
