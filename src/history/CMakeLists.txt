tandem_library(history SPEED cold PUBLIC tandem_base PRIVATE PkgConfig::libpq PkgConfig::sqlite)
