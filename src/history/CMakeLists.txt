tandem_library(history SPEED cold PUBLIC tandem_base
               PRIVATE tandem_runtime PkgConfig::libpq PkgConfig::sqlite)
