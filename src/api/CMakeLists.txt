tandem_library(api SPEED warm
               PUBLIC tandem_diffusion tandem_engine tandem_history tandem_retrieval tandem_text
               PRIVATE tandem_http OpenSSL::Crypto)
