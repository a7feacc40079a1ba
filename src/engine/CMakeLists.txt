tandem_library(engine PUBLIC tandem_models tandem_text)
