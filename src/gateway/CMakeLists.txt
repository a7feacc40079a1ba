tandem_library(gateway SPEED warm PUBLIC tandem_serving PRIVATE tandem_rpc simdjson::simdjson)
