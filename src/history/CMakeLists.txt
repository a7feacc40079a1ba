tandem_library(history PUBLIC tandem_base PRIVATE PkgConfig::libpq PkgConfig::sqlite)
