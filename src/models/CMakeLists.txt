tandem_library(models SPEED warm PUBLIC tandem_runtime)
