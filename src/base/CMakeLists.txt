tandem_library(base
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE OpenSSL::Crypto spdlog::spdlog PkgConfig::utf8proc PkgConfig::xxhash)
