#include "cluster/cluster.hpp"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <optional>
#include <thread>

#include "core/error.hpp"
#include "core/plug_in.hpp"
#include "core/text.hpp"
#include "device/device.hpp"
#include "device/host/host.hpp"

namespace pragmanet::cluster {
namespace {

struct Job {
  Place place;
  Transport* transport = nullptr;
  double memory_share = std::numeric_limits<double>::infinity();
};

Job& job() {
  static Job only;
  return only;
}

std::optional<int> first_number(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (const char* value = std::getenv(name)) return parse_number<int>(value);
  }
  return std::nullopt;
}

/// Slurm sets SLURM_PROCID in a batch script too, so only a step's size shows that it launched us.
struct Launch {
  std::optional<int> size =
      first_number({"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
  std::optional<int> rank =
      first_number({"OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "PALS_RANKID"});
};

decltype(&pragmanet_start_mpi) mpi_starter() {
  return from_plug_in<decltype(pragmanet_start_mpi)>("libpragmanet_mpi.so", "pragmanet_start_mpi");
}

void start_mpi(const Launch& launch) {
  job().place.rank = launch.rank.value_or(first_number({"SLURM_PROCID"}).value_or(0));  // For `fail`.
  if (const std::string lack = why_no_mpi(); !lack.empty())
    throw Error("this program was launched as several ranks, but {}", lack);
  Transport* mpi = mpi_starter()();
  if (mpi->size() != launch.size.value_or(mpi->size())) {
    mpi->finish();
    throw Error(
        "{} ranks were launched, but MPI sees {}; use the launcher of the MPI that this program was built "
        "with, "
        "or srun --mpi=pmix",
        *launch.size, mpi->size());
  }
  job().transport = mpi;
  Place& own = job().place = {.rank = mpi->rank(), .size = mpi->size(), .host = mpi->host()};
  const std::vector<std::string> hosts = gather_on_all(own.host);
  own.local_size = static_cast<int>(std::ranges::count(hosts, own.host));
  own.local_rank = static_cast<int>(std::count(hosts.begin(), hosts.begin() + own.rank, own.host));
  job().memory_share = std::ranges::min(each_ranks(available_host_memory() / own.local_size));
  if (own.is_root()) return;
  divert_notices([](const std::string&) {});  // Rank 0 gives them.
  if (!std::freopen("/dev/null", "w", stdout)) throw Error("cannot open /dev/null");
}

/// Ranks that are bound alike, or not at all, have the same processors.
void share_processors() {
  const std::string own = place().host + ' ' + processor_mask();
  const auto sharers = static_cast<int>(std::ranges::count(gather_on_all(own), own));
  if (!std::getenv("OMP_NUM_THREADS")) set_host_threads(std::max(usable_processors() / sharers, 1));
  const bool bound_by_mpirun = std::getenv("OMPI_MCA_orte_bound_at_launch") != nullptr;
  if (host_threads() * sharers > std::max(usable_processors(), sharers)) {
    notice(fmt::format("{} will share {}; {}", counted(Index{host_threads()} * sharers, "thread"),
                       counted(usable_processors(), "processor"),
                       sharers > 1 ? "lower OMP_NUM_THREADS, or unset it"
                                   : "launch with mpirun --bind-to none, or srun --cpus-per-task"));
  } else if (bound_by_mpirun && usable_processors() * place().local_size < installed_processors()) {
    notice(fmt::format("mpirun has bound each rank to {} of {}; --bind-to none frees the others",
                       usable_processors(), counted(installed_processors(), "processor")));
  }
}

void print_failure(std::string_view cause) {
  std::fflush(stdout);
  std::fprintf(stderr, "error: %s\n", printable(cause).c_str());
}

}  // namespace

const Place& place() { return job().place; }

Transport& transport() {
  if (!job().transport) throw Error("this process is alone, and has no link to other ranks");
  return *job().transport;
}

double memory_share() { return job().memory_share; }

std::string why_no_mpi() {
  if (mpi_starter()) return "";
  const std::string reason = dlerror();
  return reason.starts_with("libpragmanet") ? "it was built without MPI; see what 'make config' says"
                                            : "its MPI did not load: " + reason;
}

void join() {
  const Launch launch;
  if (!launch.size && !launch.rank) return;
  if (launch.size != 1) start_mpi(launch);
  share_processors();
}

void leave() {
  if (job().transport) transport().finish();
}

void fail(int status, std::string_view cause) {
  if (!job().transport) {
    // The launcher would end rank 0, perhaps before it has spoken, as soon as another has ended.
    return place().is_root() ? print_failure(cause) : std::this_thread::sleep_for(std::chrono::seconds(2));
  }
  const std::vector<std::string> causes = transport().compare_failures(cause);
  const std::string named = fmt::format("rank {} on {}: {}", place().rank, place().host, cause);
  if (causes.empty()) {
    print_failure(named);
    return transport().abort(status);
  }
  if (place().is_root()) print_failure(std::ranges::count(causes, cause) == place().size ? cause : named);
  transport().finish();
}

std::vector<std::string> gather_on_all(std::string_view own) {
  return job().transport ? transport().gather(own, true) : std::vector{std::string(own)};
}

std::vector<std::string> gather_on_root(std::string_view own) {
  return job().transport ? transport().gather(own, false) : std::vector{std::string(own)};
}

}  // namespace pragmanet::cluster
