tandem_library(diffusion PUBLIC tandem_engine)
