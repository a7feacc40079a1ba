tandem_library(gateway SPEED warm PUBLIC tandem_frontend PRIVATE tandem_rpc simdjson::simdjson)
