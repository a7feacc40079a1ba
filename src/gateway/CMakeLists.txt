tandem_library(gateway PUBLIC tandem_frontend PRIVATE tandem_rpc simdjson::simdjson)
