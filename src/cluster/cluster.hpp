// This process among the ranks of a job. Without a launcher it is the only one, and MPI is never loaded.
// Every rank must make the same collective calls, in the same order.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/transport.hpp"
#include "core/index.hpp"

namespace pragmanet::cluster {

struct Place {
  int rank = 0, size = 1;
  int local_rank = 0, local_size = 1;  ///< Among those on this host.
  std::string host;

  bool is_root() const { return rank == 0; }
};

const Place& place();

/// Starts MPI if a launcher started several ranks, and shares out the host's processors among them.
void join();

/// After success,
void leave();
/// or after a failure on any number of ranks. Ends them all, and prints the cause once.
void fail(int status, std::string_view cause);

/// Empty if it can be used.
std::string why_no_mpi();

/// There must be several ranks.
Transport& transport();

/// The least that any rank could count on when the job began.
double memory_share();

std::vector<std::string> gather_on_all(std::string_view own);
std::vector<std::string> gather_on_root(std::string_view own);

inline void wait_for_all() { gather_on_all(""); }

template <class T>
std::string_view bytes_in(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

template <class T>
std::vector<T> values_in(const std::vector<std::string>& parts) {
  std::vector<T> values;
  for (const std::string& part : parts) {
    values.resize(values.size() + part.size() / sizeof(T));
    if (!part.empty())
      std::memcpy(&values[values.size() - part.size() / sizeof(T)], part.data(), part.size());
  }
  return values;
}

/// Every rank's value, on all.
template <class T>
std::vector<T> each_ranks(const T& own) {
  return values_in<T>(gather_on_all(bytes_in(std::span(&own, 1))));
}

/// Each rank has filled its own part of the values, and the parts lie in the ranks' order. All get the whole.
template <class T>
void complete(std::vector<T>& values, Range own) {
  if (place().size > 1)
    values = values_in<T>(gather_on_all(bytes_in(std::span(values).subspan(own.begin, own.size()))));
}

/// All get rank 0's vector or string.
template <class Values>
void broadcast(Values& values) {
  if (place().size == 1) return;
  values.resize(each_ranks(values.size()).front());
  transport().broadcast(std::as_writable_bytes(std::span(values)));
}

}  // namespace pragmanet::cluster
