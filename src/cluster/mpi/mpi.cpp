// MPI's own errors are fatal to the job, as they are by default.
#include <mpi.h>

#include <array>
#include <limits>
#include <numeric>
#include <thread>

#include "cluster/transport.hpp"
#include "core/error.hpp"

namespace pragmanet::cluster {
namespace {

using namespace std::chrono_literals;

/// Whether it became true in time.
template <class Condition>
bool poll_for(std::chrono::milliseconds patience, const Condition& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(1ms)) {
    if (condition()) return true;
  }
  return false;
}

bool is_done(MPI_Request& request) {
  int done = 0;
  MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  return done != 0;
}

class Mpi final : public Transport {
 public:
  Mpi() {
    int level = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
    if (level < MPI_THREAD_SERIALIZED)
      throw Error("this MPI lacks MPI_THREAD_SERIALIZED; use one that has it");
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    MPI_Comm_dup(MPI_COMM_WORLD, &failures_);
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::string host() const override {
    std::array<char, MPI_MAX_PROCESSOR_NAME> name{};
    int length = 0;
    MPI_Get_processor_name(name.data(), &length);
    return name.data();
  }

  std::vector<std::string> gather(std::string_view own, bool on_all) override {
    return gather(own, on_all, MPI_COMM_WORLD);
  }

  void broadcast(std::span<std::byte> bytes) override {
    constexpr std::size_t kPiece = 1 << 30;  // Counts are ints.
    for (std::size_t done = 0; done < bytes.size(); done += kPiece)
      MPI_Bcast(&bytes[done], static_cast<int>(std::min(kPiece, bytes.size() - done)), MPI_BYTE, 0,
                MPI_COMM_WORLD);
  }

  void start_passing(std::span<const float> out, std::span<float> in) override {
    MPI_Irecv(in.data(), static_cast<int>(in.size()), MPI_FLOAT, (rank_ + size_ - 1) % size_, 0,
              MPI_COMM_WORLD, &receiving_);
    MPI_Isend(out.data(), static_cast<int>(out.size()), MPI_FLOAT, (rank_ + 1) % size_, 0, MPI_COMM_WORLD,
              &sending_);
  }

  bool has_passed() override { return is_done(receiving_) && is_done(sending_); }

  std::vector<std::string> compare_failures(std::string_view cause) override {
    MPI_Ibarrier(failures_, &all_failed_);
    if (poll_for(1s, [&] { return is_done(all_failed_); })) return gather(cause, true, failures_);
    for (int other = rank_ + 1; other < size_; ++other) {
      MPI_Request note = MPI_REQUEST_NULL;
      MPI_Isend(nullptr, 0, MPI_BYTE, other, 0, failures_, &note);
      MPI_Request_free(&note);
    }
    const bool outranked = poll_for(500ms, [&] {
      int found = 0;
      MPI_Iprobe(MPI_ANY_SOURCE, 0, failures_, &found, MPI_STATUS_IGNORE);
      return found != 0;
    });
    if (outranked) std::this_thread::sleep_for(10s);
    return {};
  }

  void finish() override {
    if (receiving_ == MPI_REQUEST_NULL && sending_ == MPI_REQUEST_NULL) MPI_Finalize();
  }

  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  std::vector<std::string> gather(std::string_view own, bool on_all, MPI_Comm among) const {
    const std::int64_t length = std::ssize(own);
    std::vector<std::int64_t> lengths(size_);
    MPI_Allgather(&length, 1, MPI_INT64_T, lengths.data(), 1, MPI_INT64_T, among);
    const std::int64_t total = std::reduce(lengths.begin(), lengths.end());
    if (total > std::numeric_limits<int>::max())
      throw Error("the ranks' results have over 2 GiB together; take fewer samples at a time");
    const std::vector<int> counts(lengths.begin(), lengths.end());
    std::vector<int> starts(size_);
    std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
    std::string all(total, '\0');
    if (on_all) {
      MPI_Allgatherv(own.data(), counts[rank_], MPI_BYTE, all.data(), counts.data(), starts.data(), MPI_BYTE,
                     among);
    } else {
      MPI_Gatherv(own.data(), counts[rank_], MPI_BYTE, all.data(), counts.data(), starts.data(), MPI_BYTE, 0,
                  among);
    }
    std::vector<std::string> parts(on_all || rank_ == 0 ? size_ : 0);
    for (std::size_t i = 0; i < parts.size(); ++i) parts[i] = all.substr(starts[i], counts[i]);
    return parts;
  }

  int rank_ = 0, size_ = 1;
  MPI_Comm failures_ = MPI_COMM_NULL;
  MPI_Request receiving_ = MPI_REQUEST_NULL, sending_ = MPI_REQUEST_NULL, all_failed_ = MPI_REQUEST_NULL;
};

}  // namespace
}  // namespace pragmanet::cluster

pragmanet::cluster::Transport* pragmanet_start_mpi() { return new pragmanet::cluster::Mpi; }
