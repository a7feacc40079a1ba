tandem_library(server SPEED warm PUBLIC tandem_frontend tandem_engine tandem_rpc)
