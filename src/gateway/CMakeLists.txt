tandem_library(gateway PUBLIC tandem_frontend PRIVATE simdjson::simdjson)
