tandem_library(worker SPEED warm PUBLIC tandem_api tandem_engine tandem_rpc)
