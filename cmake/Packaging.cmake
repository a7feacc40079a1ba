# What is installed beside the program and its packs, and the Debian package of it all.

install(FILES include/tandem/kernel_pack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tandem)
install(FILES README.md CHANGELOG.md CONTRIBUTING.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY tools/pytest_tandem tools/tandem DESTINATION ${CMAKE_INSTALL_DATADIR}/tandem
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY packaging/helm DESTINATION ${CMAKE_INSTALL_DATADIR}/tandem)

# tandem_generated(PATH argument...) installs what the program prints, as share/PATH.
function(tandem_generated path)
  cmake_path(GET path PARENT_PATH folder)
  set(file ${CMAKE_BINARY_DIR}/share/${path})
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/share/${folder})
  add_custom_command(OUTPUT ${file} COMMAND tandem ${ARGN} > ${file} DEPENDS tandem VERBATIM)
  target_sources(tandem_manual PRIVATE ${file})
  install(FILES ${file} DESTINATION ${CMAKE_INSTALL_DATADIR}/${folder})
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  add_custom_target(tandem_manual ALL)
  tandem_generated(man/man1/tandem.1 man)
  tandem_generated(bash-completion/completions/tandem completion bash)
  tandem_generated(zsh/vendor-completions/_tandem completion zsh)
  tandem_generated(fish/vendor_completions.d/tandem.fish completion fish)
endif()

if(TANDEM_PORTABLE)
  # It runs last, and so finds all the programs installed.
  install(CODE "execute_process(COMMAND python [[${PROJECT_SOURCE_DIR}/tools/bundle_libraries.py]]
                                \"\${CMAKE_INSTALL_PREFIX}\" COMMAND_ERROR_IS_FATAL ANY)")
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The tandem authors")
set(CPACK_PACKAGE_DESCRIPTION
    "Runs open language models from safetensors and GGUF files on its own vector kernels.")
set(CPACK_PACKAGE_DIRECTORY ${CMAKE_BINARY_DIR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
# dpkg-shlibdeps finds the libraries. It cannot see the certificates and libcurl options that we use.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, libcurl4 (>= 7.87)")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/AddService.cmake)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
