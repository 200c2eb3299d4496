#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <string>

namespace pragmanet {

/// Holds back the process's standard error for as long as it lives. Picture libraries print their complaints
/// there, without the file's name, and for some damage that is the only sign.
class CapturedErrors {
 public:
  CapturedErrors() { dup2(captured_, STDERR_FILENO); }
  CapturedErrors(const CapturedErrors&) = delete;
  CapturedErrors& operator=(const CapturedErrors&) = delete;

  ~CapturedErrors() {
    dup2(original_, STDERR_FILENO);
    close(original_);
    close(captured_);
  }

  /// What has been printed since the last call.
  std::string take() {
    std::string text;
    char piece[4096];
    for (ssize_t length = 0; (length = pread(captured_, piece, sizeof piece, taken_)) > 0; taken_ += length) {
      text.append(piece, length);
    }
    return text;
  }

 private:
  int original_ = dup(STDERR_FILENO);
  int captured_ = memfd_create("errors", MFD_CLOEXEC);
  off_t taken_ = 0;
};

}  // namespace pragmanet
