tandem_library(engine SPEED hot PUBLIC tandem_models tandem_text)
