# Every library comes from the distribution, or for the portable build from conda-forge.

if(TANDEM_PORTABLE)
  list(PREPEND CMAKE_PREFIX_PATH $ENV{CONDA_PREFIX})
  list(APPEND CMAKE_BUILD_RPATH $ENV{CONDA_PREFIX}/lib)
endif()

set(missing "")
find_package(Boost 1.81 CONFIG QUIET)
# Newer versions link Abseil, which only their own configuration file knows.
set(protobuf_MODULE_COMPATIBLE ON CACHE BOOL "")
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf QUIET)
endif()
set(others PkgConfig Threads CLI11 CURL fmt GIF nlohmann_json OpenSSL PNG simdjson spdlog
           tomlplusplus ZLIB)
foreach(name IN LISTS others)
  find_package(${name} QUIET)
endforeach()
foreach(name Boost Protobuf ${others})
  if(NOT ${name}_FOUND)
    list(APPEND missing ${name})
  endif()
endforeach()

# pkgconf 1.8 follows every path among Abseil's libraries, which takes over a minute on Debian 13.
set(ENV{PKG_CONFIG_MAXIMUM_TRAVERSE_DEPTH} 5)
macro(tandem_pkg_config target module)
  if(PkgConfig_FOUND)
    pkg_check_modules(${target} QUIET IMPORTED_TARGET ${module})
  endif()
  if(NOT ${target}_FOUND)
    list(APPEND missing ${module})
  endif()
endmacro()
tandem_pkg_config(editline libedit)
tandem_pkg_config(exif libexif)
tandem_pkg_config(grpc grpc++)
tandem_pkg_config(hwloc hwloc)
tandem_pkg_config(jpeg libturbojpeg)
tandem_pkg_config(libpq libpq)
tandem_pkg_config(pcre2 libpcre2-8)
tandem_pkg_config(prometheus prometheus-cpp-core)
tandem_pkg_config(sqlite sqlite3)
tandem_pkg_config(utf8proc libutf8proc)
tandem_pkg_config(webp libwebp)
tandem_pkg_config(webp_demux libwebpdemux)
tandem_pkg_config(xxhash libxxhash)
tandem_pkg_config(yaml yaml-cpp)
tandem_pkg_config(zip libzip)

if(grpc_VERSION VERSION_GREATER_EQUAL 1.65)
  tandem_pkg_config(absl_log absl_log_initialize)
  target_link_libraries(PkgConfig::grpc INTERFACE PkgConfig::absl_log)
endif()

if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR
          "These libraries are missing or too old: ${missing}.\n"
          "On Debian or Ubuntu, 'make dependencies' in a checkout installs them. On any Linux, "
          "'make dist' builds a tarball and a wheel, and needs only micromamba.")
endif()

# The console's Markdown parser is copied into the program, so its licence is installed with ours.
find_file(TANDEM_MARKED_SCRIPT marked.min.js PATHS /usr/share/javascript/marked NO_DEFAULT_PATH)
find_file(TANDEM_MARKED_LICENSE copyright PATHS /usr/share/doc/libjs-marked NO_DEFAULT_PATH)
if(NOT TANDEM_MARKED_SCRIPT)
  message(WARNING "libjs-marked is not installed, so the console will show Markdown as plain text.")
  set(TANDEM_MARKED_SCRIPT ${CMAKE_BINARY_DIR}/no-marked.js)
  file(CONFIGURE OUTPUT ${TANDEM_MARKED_SCRIPT} CONTENT "")
endif()
