tandem_library(engine SPEED hot PUBLIC tandem_vision)
