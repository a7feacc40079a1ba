tandem_library(vision SPEED hot PUBLIC tandem_models tandem_text PRIVATE tandem_hub)
