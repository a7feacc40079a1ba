tandem_library(hub SPEED cold PUBLIC tandem_models PRIVATE CURL::libcurl OpenSSL::Crypto)
