tandem_library(media SPEED hot PUBLIC tandem_base
               PRIVATE GIF::GIF PkgConfig::exif PkgConfig::jpeg PkgConfig::webp
                       PkgConfig::webp_demux PNG::PNG)
