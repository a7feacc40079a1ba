tandem_library(retrieval SPEED hot PUBLIC tandem_engine tandem_models tandem_text)
