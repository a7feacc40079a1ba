tandem_library(base SPEED hot
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto spdlog::spdlog PkgConfig::utf8proc PkgConfig::xxhash)
