#pragma once

#include <dlfcn.h>

#include <string_view>

#include "base/error.h"
#include "runtime/packs/pack_loader.h"

namespace tandem {

// Returns the entry point of a module that only a build from source has. The error says that tandem
// cannot do `purpose`, and needs `libraries`.
template <class Function>
Function* load_optional_module(std::string_view file, const char* symbol, std::string_view purpose,
                               std::string_view libraries) {
  void* module = ::dlopen((pack_folders().back() / file).c_str(), RTLD_NOW);
  void* found = module == nullptr ? nullptr : ::dlsym(module, symbol);
  if (found == nullptr) {
    const char* cause = ::dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread.
    fail("cannot {}: {}. Build tandem from source, with {}: the tarball and the wheel have none.",
         purpose, cause, libraries);
  }
  return reinterpret_cast<Function*>(found);
}

}  // namespace tandem
