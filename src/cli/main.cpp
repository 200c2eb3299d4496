#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <new>

#include "cli/options.hpp"
#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "device/host/cores.hpp"
#include "run/training/stopping.hpp"

namespace {

int fail(int status, std::string_view cause) {
  pragmanet::cluster::fail(status, cause);
  return status;
}

}  // namespace

int main(int argc, char** argv) {
  using namespace pragmanet;
  // Were a standard stream closed, the first file to be opened would take its place.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A file-size limit then fails a write, which is reported.
  run::Stopping::hold_warnings();
  try {
    vet_openmp_variables();
    cluster::join();
    CoreGroup::take_charge();
    if (const auto options = cli::parse_arguments(argc, argv)) options->command(*options);
    if (std::fflush(stdout) != 0 || std::ferror(stdout))
      throw Error("cannot write the output: {}", std::strerror(errno));
    cluster::leave();
    return 0;
  } catch (const UsageError& error) {
    return fail(2, error.what());
  } catch (const std::bad_alloc&) {
    return fail(1, "the host ran out of memory; use fewer samples or a smaller model");
  } catch (const std::exception& error) {
    return fail(1, error.what());
  }
}
