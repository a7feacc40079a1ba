tandem_library(server PUBLIC tandem_frontend tandem_engine PkgConfig::prometheus)
