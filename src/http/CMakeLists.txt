# The only files that see Boost, which is slow to optimise further and gains little from it.
set(with_boost event_loop.cpp request_parser.cpp response_parser.cpp)
tandem_library(http SPEED warm APART ${with_boost} PUBLIC tandem_base
               PRIVATE Boost::headers CURL::libcurl OpenSSL::SSL)
set_source_files_properties(${with_boost} PROPERTIES COMPILE_OPTIONS -O1)
