tandem_library(formats
  PUBLIC tandem_base nlohmann_json::nlohmann_json
  PRIVATE CURL::libcurl OpenSSL::Crypto PkgConfig::exif PkgConfig::jpeg PkgConfig::webp PNG::PNG)
