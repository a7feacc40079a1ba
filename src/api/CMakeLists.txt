tandem_library(api PUBLIC tandem_diffusion tandem_engine tandem_history tandem_retrieval tandem_text
               PRIVATE tandem_http OpenSSL::Crypto)
# Reading and writing JSON gains nothing from -O3 but build time.
target_compile_options(tandem_api PRIVATE $<$<CONFIG:Release>:-O2>)
