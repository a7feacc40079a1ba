tandem_library(models SPEED cold PUBLIC tandem_media tandem_runtime PRIVATE tandem_text)
