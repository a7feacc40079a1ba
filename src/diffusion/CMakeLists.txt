tandem_library(diffusion SPEED hot PUBLIC tandem_engine tandem_hub tandem_media)
