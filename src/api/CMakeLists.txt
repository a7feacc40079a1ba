tandem_library(api SPEED warm
               PUBLIC tandem_diffusion tandem_retrieval tandem_serving
               PRIVATE OpenSSL::Crypto simdjson::simdjson)
