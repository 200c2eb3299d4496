#include <mutex>

#include "api/options.hpp"
#include "core/text.hpp"
#include "pragmanet/pragmanet.hpp"

namespace pragmanet {
namespace {

/// Takes all notices from the moment that the library is loaded. The programs don't link this file.
class Notices {
 public:
  Notices() noexcept;

  void set_listener(std::function<void(const std::string&)> listener) {
    const std::scoped_lock lock(mutex_);
    listener_ = std::move(listener);
  }

  void pass_on(const std::string& line) {
    const std::scoped_lock lock(mutex_);
    if (listener_) listener_(api::in_own_words(line));
  }

 private:
  std::mutex mutex_;
  std::function<void(const std::string&)> listener_;
} notices;

Notices::Notices() noexcept {
  divert_notices([](const std::string& line) { notices.pass_on(line); });
}

}  // namespace

void v1::on_notice(std::function<void(const std::string&)> listener) {
  notices.set_listener(std::move(listener));
}

}  // namespace pragmanet
