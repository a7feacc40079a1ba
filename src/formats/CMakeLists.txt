tandem_library(formats
  PUBLIC tandem_base
  PRIVATE simdjson::simdjson CURL::libcurl OpenSSL::Crypto)
