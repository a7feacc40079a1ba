tandem_library(frontend
  PUBLIC tandem_api tandem_http PkgConfig::prometheus
  PRIVATE OpenSSL::Crypto simdjson::simdjson)
