tandem_library(api SPEED warm
               PUBLIC tandem_diffusion tandem_retrieval tandem_serving tandem_speech
               PRIVATE OpenSSL::Crypto simdjson::simdjson tandem_hub)
