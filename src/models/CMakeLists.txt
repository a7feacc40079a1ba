tandem_library(models PUBLIC tandem_runtime)
