# CPack runs this on the package's tree. The service names absolute paths, so `cmake --install`,
# whose prefix may move, leaves it out.

set(packaging ${CMAKE_CURRENT_LIST_DIR}/../packaging)
configure_file(${packaging}/tandem.service
               ${CPACK_TEMPORARY_DIRECTORY}/usr/lib/systemd/system/tandem.service
               COPYONLY NO_SOURCE_PERMISSIONS)
configure_file(${packaging}/tandem.env ${CPACK_TEMPORARY_DIRECTORY}/etc/default/tandem
               COPYONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE)
