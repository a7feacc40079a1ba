tandem_library(media SPEED hot PUBLIC tandem_base
               PRIVATE PkgConfig::exif PkgConfig::jpeg PkgConfig::webp PNG::PNG)
