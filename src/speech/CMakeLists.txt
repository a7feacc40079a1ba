tandem_library(speech SPEED hot PUBLIC tandem_engine tandem_models tandem_text PRIVATE ZLIB::ZLIB)
