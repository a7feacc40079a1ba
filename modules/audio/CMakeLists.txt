# Decodes audio files. FFmpeg loads a hundred libraries, which only a speech model should wait for.
pkg_check_modules(ffmpeg IMPORTED_TARGET libavformat>=59 libavcodec libavutil libswresample)
if(ffmpeg_FOUND)
  add_library(tandem-audio MODULE audio_module.cpp)
  target_link_libraries(tandem-audio PRIVATE PkgConfig::ffmpeg)
  set_target_properties(tandem-audio PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/${TANDEM_PACK_FOLDER})
  add_dependencies(tandem_packs tandem-audio)
  install(TARGETS tandem-audio LIBRARY DESTINATION ${TANDEM_PACK_FOLDER})
endif()
