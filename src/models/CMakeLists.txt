tandem_library(models SPEED cold PUBLIC tandem_runtime PRIVATE tandem_text)
