tandem_library(gateway SPEED warm PUBLIC tandem_api PRIVATE tandem_rpc simdjson::simdjson)
