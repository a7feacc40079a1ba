tandem_library(rpc SPEED cold
  PUBLIC tandem_engine tandem_hub tandem_text protobuf::libprotobuf
  PRIVATE PkgConfig::grpc PkgConfig::zip)
tandem_protobuf(tandem_rpc scheduler)
install(FILES scheduler.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/tandem)
