tandem_library(worker SPEED warm PUBLIC tandem_serving tandem_engine tandem_rpc)
