# cmake -DSOURCE=FOLDER -DOUTPUT=FILE -P WriteCommit.cmake
# Writes the C++ that tells benchmark results which commit they measured.

set(commit unknown)
set(modified false)
# Without this test, an unpacked release would take the commit of any repository around it.
if(EXISTS ${SOURCE}/.git)
  execute_process(COMMAND git -C ${SOURCE} rev-parse --verify --quiet HEAD
                  RESULT_VARIABLE failed OUTPUT_VARIABLE head OUTPUT_STRIP_TRAILING_WHITESPACE
                  ERROR_QUIET)
  if(NOT failed)
    set(commit ${head})
    execute_process(COMMAND git --no-optional-locks -C ${SOURCE} status --porcelain
                            -- CMakeLists.txt cmake include packs src
                    OUTPUT_VARIABLE changes ERROR_QUIET)
    if(changes)
      set(modified true)
    endif()
  endif()
endif()

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include "bench/commit.h"
const tandem::bench::Commit tandem::bench::kCommit{"@commit@", @modified@};
]] @ONLY)
