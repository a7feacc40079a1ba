tandem_library(http PUBLIC tandem_base PRIVATE Boost::headers CURL::libcurl OpenSSL::SSL)
# The only files that see Boost, which is slow to optimise further and gains little from it.
set_source_files_properties(event_loop.cpp request_parser.cpp response_parser.cpp
                            PROPERTIES COMPILE_OPTIONS -O1)
