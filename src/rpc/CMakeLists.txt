# Generated while configuring, since the linter reads the header without building anything.
set(generated ${CMAKE_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated}/draft)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scheduler.proto)
execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=${generated}/draft scheduler.proto
                WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
foreach(name scheduler.pb.h scheduler.pb.cc)
  file(COPY_FILE ${generated}/draft/${name} ${generated}/${name} ONLY_IF_DIFFERENT)
endforeach()

tandem_library(rpc SPEED cold
  PUBLIC tandem_engine tandem_hub tandem_text protobuf::libprotobuf
  PRIVATE PkgConfig::grpc PkgConfig::zip)
target_sources(tandem_rpc PRIVATE ${generated}/scheduler.pb.cc)
target_include_directories(tandem_rpc SYSTEM PUBLIC ${generated})
install(FILES scheduler.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/tandem)
