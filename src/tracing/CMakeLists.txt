tandem_library(tracing SPEED cold PUBLIC tandem_http PRIVATE tandem_rpc)
tandem_protobuf(tandem_tracing otlp)
