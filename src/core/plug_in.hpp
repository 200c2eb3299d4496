// A library that is slow to load, or that a node may lack, sits behind a shared object of ours.
#pragma once

#include <dlfcn.h>

namespace pragmanet {

/// Null, with the reason in dlerror(), if it doesn't load. It is global because MPI loads plug-ins of its
/// own.
template <class T>
T* from_plug_in(const char* library, const char* symbol) {
  void* handle = dlopen(library, RTLD_LAZY | RTLD_GLOBAL);
  return handle ? reinterpret_cast<T*>(dlsym(handle, symbol)) : nullptr;
}

}  // namespace pragmanet
