tandem_library(train SPEED hot PUBLIC tandem_engine tandem_text)
