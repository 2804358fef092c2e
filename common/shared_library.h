#pragma once

#include <dlfcn.h>

namespace feedbench {

// A C library that the host may lack, such as NVIDIA's driver. It stays loaded until the process
// ends, and any number of threads may share one.
class SharedLibrary {
 public:
  explicit SharedLibrary(const char* name) : handle_(dlopen(name, RTLD_NOW)) {}

  explicit operator bool() const { return handle_ != nullptr; }

  // Null if the library or the function is missing.
  template <typename Function>
  Function* Find(const char* name) const {
    return reinterpret_cast<Function*>(handle_ != nullptr ? dlsym(handle_, name) : nullptr);
  }

  // For a function that returns 0 on success. The arguments must have exactly its parameters'
  // types.
  template <typename... Arguments>
  bool Call(const char* name, Arguments... arguments) const {
    const auto function = Find<int(Arguments...)>(name);
    return function != nullptr && function(arguments...) == 0;
  }

 private:
  void* const handle_;
};

}  // namespace feedbench
