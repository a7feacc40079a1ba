# A folder's sources are compiled and linted as one unit, since nearly all of the time that a file
# takes goes to library headers which its neighbours read too.

# tandem_unit(RESULT NAME source...) writes NAME.unit.cpp, which includes the sources. CMake's own
# unity files hold absolute paths, which would keep checkouts from sharing ccache's objects.
function(tandem_unit result name)
  set(text "// NOLINTBEGIN(bugprone-suspicious-include)\n")
  file(REAL_PATH ${CMAKE_CURRENT_BINARY_DIR} folder)
  foreach(source IN LISTS ARGN)
    file(REAL_PATH ${source} source)
    file(RELATIVE_PATH source ${folder} ${source})
    string(APPEND text "#include \"${source}\"\n")
  endforeach()
  string(APPEND text "// NOLINTEND(bugprone-suspicious-include)\n")
  set(unit ${CMAKE_CURRENT_BINARY_DIR}/${name}.unit.cpp)
  file(CONFIGURE OUTPUT ${unit} CONTENT "${text}" @ONLY)
  # GCC takes every included file for a header, in which private types would be a mistake.
  set_source_files_properties(${unit} PROPERTIES COMPILE_OPTIONS
                              $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set(${result} ${unit} PARENT_SCOPE)
endfunction()
