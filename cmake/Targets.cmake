# A folder is a target: these functions build every source file below the folder that they name.

# tandem_units(RESULT [APART file...]) makes a unit of the current folder, and of each below it.
function(tandem_units result)
  cmake_parse_arguments(UNITS "" "" APART ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM UNITS_APART PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  list(REMOVE_ITEM sources ${UNITS_APART})
  set(names "")
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    list(APPEND names ${name})
    list(APPEND sources_in_${name} ${source})
  endforeach()
  list(REMOVE_DUPLICATES names)
  set(units "")
  foreach(name IN LISTS names)
    tandem_unit(unit ${name} ${sources_in_${name}})
    list(APPEND units ${unit})
  endforeach()
  set(${result} ${units} PARENT_SCOPE)
endfunction()

# tandem_optimize(TARGET hot|warm|cold) spends compile time only where it pays. Hot code loops over
# tensors, warm code runs for each request, and cold code runs at a start or between requests.
function(tandem_optimize target speed)
  set(release_hot -O3)
  set(release_warm -O2)
  set(release_cold -O1)
  if(NOT DEFINED release_${speed})
    message(FATAL_ERROR "${target} needs a SPEED: hot, warm or cold.")
  endif()
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:${release_${speed}}>)
  if(TANDEM_SANITIZE AND NOT speed STREQUAL hot)
    target_compile_options(${target} PRIVATE -O0)
  endif()
endfunction()

# tandem_library(FOLDER SPEED speed [APART file...] [PUBLIC lib...] [PRIVATE lib...]) makes
# tandem_FOLDER from src/FOLDER. The files after APART have flags of their own, and so join no unit.
function(tandem_library folder)
  cmake_parse_arguments(LIBRARY "" SPEED "APART;PUBLIC;PRIVATE" ${ARGN})
  tandem_units(units APART ${LIBRARY_APART})
  add_library(tandem_${folder} STATIC ${units} ${LIBRARY_APART})
  tandem_optimize(tandem_${folder} "${LIBRARY_SPEED}")
  target_include_directories(tandem_${folder} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(tandem_${folder} PUBLIC ${LIBRARY_PUBLIC} PRIVATE ${LIBRARY_PRIVATE})
endfunction()

# tandem_protobuf(TARGET NAME) adds the messages of NAME.proto. They are generated while configuring,
# since the linter reads the header without building anything.
function(tandem_protobuf target name)
  set(generated ${CMAKE_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated}/draft)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${name}.proto)
  execute_process(COMMAND ${Protobuf_PROTOC_EXECUTABLE} --cpp_out=${generated}/draft ${name}.proto
                  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  foreach(file ${name}.pb.h ${name}.pb.cc)
    file(COPY_FILE ${generated}/draft/${file} ${generated}/${file} ONLY_IF_DIFFERENT)
  endforeach()
  target_sources(${target} PRIVATE ${generated}/${name}.pb.cc)
  target_include_directories(${target} SYSTEM PUBLIC ${generated})
endfunction()

# tandem_test(FOLDER lib...) makes FOLDER_tests from tests/FOLDER/*.cpp.
function(tandem_test folder)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  tandem_unit(unit ${folder}_tests ${sources})
  add_executable(${folder}_tests ${unit})
  set_target_properties(${folder}_tests PROPERTIES
                        RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
  # Test bodies are slow to optimise and gain nothing from it.
  target_compile_options(${folder}_tests PRIVATE -O0)
  target_link_libraries(${folder}_tests PRIVATE tandem_test_support ${ARGN})
  # ctest lists a program's tests again only after a link, and a new miniature adds tests.
  set_property(TARGET ${folder}_tests APPEND PROPERTY LINK_DEPENDS
               ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../tests/data/miniatures)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()
