tandem_library(frontend PUBLIC tandem_api tandem_http PRIVATE OpenSSL::Crypto)
