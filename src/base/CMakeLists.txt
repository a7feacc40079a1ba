tandem_library(base PUBLIC fmt::fmt Threads::Threads PRIVATE spdlog::spdlog PkgConfig::utf8proc)
