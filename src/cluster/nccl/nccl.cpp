// Each card of each rank is a member of one communicator. It has a stream of its own, beside the kernels'.
#include <cuda_runtime_api.h>
#include <nccl.h>

#include <array>
#include <cstring>

#include "cluster/link.hpp"
#include "core/error.hpp"

namespace pragmanet::cluster {
namespace {

void require_success(cudaError_t status) {
  if (status != cudaSuccess)
    throw Error("CUDA failed while summing gradients: {}", cudaGetErrorString(status));
}

void require_success(ncclResult_t status) {
  if (status != ncclSuccess)
    throw Error("NCCL failed: {}; NCCL_DEBUG=WARN says more, and --reduce mpi does without it",
                ncclGetErrorString(status));
}

class NcclLink final : public Link {
 public:
  NcclLink(const std::vector<Device>& cards, int rank, int ranks, const std::string& ticket)
      : members_(cards.size()) {
    ncclUniqueId id{};
    std::memcpy(&id, ticket.data(), sizeof id);
    const auto each = static_cast<int>(cards.size());
    require_success(ncclGroupStart());
    for (int i = 0; i < each; ++i) {
      members_[i].card = cards[i].id;
      require_success(cudaSetDevice(cards[i].id));
      require_success(cudaStreamCreateWithFlags(&members_[i].stream, cudaStreamNonBlocking));
      require_success(ncclCommInitRank(&members_[i].communicator, ranks * each, id, rank * each + i));
    }
    require_success(ncclGroupEnd());
  }
  NcclLink(const NcclLink&) = delete;

  /// After a failure it is left to the end of the process: an orderly end would wait for the other ranks, and
  /// any other would show them an error of its own before ours is printed.
  ~NcclLink() override {
    if (std::uncaught_exceptions() > 0) return;
    for (const Member& member : members_) {
      ncclCommDestroy(member.communicator);
      cudaStreamDestroy(member.stream);
    }
  }

  std::string name() const override { return "nccl"; }

  void sum(std::span<float* const> buckets, Index count, const Pause& pause) override {
    require_success(ncclGroupStart());
    for (std::size_t i = 0; i < members_.size(); ++i)
      require_success(ncclAllReduce(buckets[i], buckets[i], count, ncclFloat, ncclSum,
                                    members_[i].communicator, members_[i].stream));
    require_success(ncclGroupEnd());
    for (const Member& member : members_) {
      while (!member.is_idle()) {
        if (!pause()) return abort();
      }
    }
  }

 private:
  struct Member {
    bool is_idle() const {
      require_success(cudaSetDevice(card));  // Or a new thread would open card 0, on every rank.
      const cudaError_t state = cudaStreamQuery(stream);
      ncclResult_t trouble = ncclSuccess;
      require_success(ncclCommGetAsyncError(communicator, &trouble));
      require_success(trouble);
      if (state != cudaErrorNotReady) require_success(state);
      return state == cudaSuccess;
    }

    int card = 0;
    ncclComm_t communicator = nullptr;
    cudaStream_t stream = nullptr;
  };

  /// Freeing the card's memory would wait for ever for a sum that can't end.
  void abort() {
    for (const Member& member : std::exchange(members_, {})) ncclCommAbort(member.communicator);
  }

  std::vector<Member> members_;
};

std::string bus_address(int card) {
  std::array<char, 32> address{};
  require_success(cudaDeviceGetPCIBusId(address.data(), address.size(), card));
  return address.data();
}

std::string new_ticket() {
  ncclUniqueId id{};
  require_success(ncclGetUniqueId(&id));
  return {id.internal, sizeof id};
}

std::shared_ptr<Link> connect_cards(const std::vector<Device>& cards, int rank, int ranks,
                                    const std::string& ticket) {
  return std::make_shared<NcclLink>(cards, rank, ranks, ticket);
}

}  // namespace

extern "C" const Nccl pragmanet_nccl{bus_address, new_ticket, connect_cards};

}  // namespace pragmanet::cluster
