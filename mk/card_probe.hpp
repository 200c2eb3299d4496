// Prints the architecture of each card.
#include <dlfcn.h>

#include <cstdio>

int main() {
  void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (!driver || reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"))(0) != 0) return 1;
  const auto ask = reinterpret_cast<int (*)(int*, int, int)>(dlsym(driver, "cuDeviceGetAttribute"));
  int cards = 0, major = 0, minor = 0;
  reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"))(&cards);
  for (int card = 0; card < cards; ++card) {
    if (ask(&major, 75, card) == 0 && ask(&minor, 76, card) == 0) std::printf("sm_%d%d\n", major, minor);
  }
}
