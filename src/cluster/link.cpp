#include "cluster/link.hpp"

#include <algorithm>
#include <set>

#include "cluster/cluster.hpp"
#include "core/error.hpp"
#include "core/plug_in.hpp"
#include "core/text.hpp"
#include "device/host/host.hpp"
#include "device/memory.hpp"
#include "device/nvidia/driver.hpp"

namespace pragmanet::cluster {
namespace {

/// A rank adds up its own devices' buckets on the host, and MPI does the rest.
class MpiLink final : public Link {
 public:
  explicit MpiLink(std::vector<Device> devices) : devices_(std::move(devices)) {
    if (devices_.front().kind == Device::Kind::gpu)
      memory_ = std::static_pointer_cast<float>(
          nvidia::pinned_memory(devices_.front().id, bytes_of<float>(2 * kBucket)));
    pinned_ = memory_ != nullptr;
    if (!pinned_) memory_.reset(new float[2 * kBucket], std::default_delete<float[]>());
  }

  std::string name() const override { return "mpi"; }
  bool is_pinned() const { return pinned_; }

  void sum(std::span<float* const> buckets, Index count, const Pause& pause) override {
    float *const own = memory_.get(), *const other = own + count;
    const Index bytes = bytes_of<float>(count);
    for (std::size_t i = 0; i < buckets.size(); ++i) {
      copy_bytes(host_device(), i == 0 ? own : other, devices_[i], buckets[i], bytes);
      if (i > 0) std::transform(own, own + count, other, own, std::plus{});
    }
    transport().start_sum(memory_, static_cast<int>(count));
    while (!transport().sum_is_done()) {
      if (!pause()) return;
    }
    for (std::size_t i = 0; i < buckets.size(); ++i)
      copy_bytes(devices_[i], buckets[i], host_device(), other, bytes);
  }

 private:
  std::vector<Device> devices_;
  std::shared_ptr<float> memory_;
  bool pinned_ = false;
};

const Nccl* nccl() { return from_plug_in<const Nccl>("libpragmanet_nccl.so", "pragmanet_nccl"); }

bool on_all_ranks(bool own) { return std::ranges::min(each_ranks<int>(own)) == 1; }

/// The same on all ranks. NCCL itself would answer two ranks on one card with only "invalid usage".
std::string why_no_nccl(const std::vector<Device>& devices) {
  if (!on_all_ranks(devices.front().kind == Device::Kind::gpu)) return "the gradients are not on GPUs";
  if (!on_all_ranks(nccl() != nullptr)) return "NCCL is not built in, or did not load";
  std::set<std::string> cards;
  for (const Device& device : devices) {
    for (const std::string& card : gather_on_all(nccl()->bus_address(device.id) + " on " + place().host)) {
      if (!cards.insert(card).second) return "ranks share the GPU at " + card;
    }
  }
  return "";
}

/// NCCL finds its routes in the first sum, so one is made at once.
std::shared_ptr<Link> connect_by_nccl(const std::vector<Device>& devices, const std::string& ticket) {
  try {
    std::shared_ptr<Link> link = nccl()->connect(devices, place().rank, place().size, ticket);
    std::vector<Buffer> zeros;
    std::vector<float*> buckets(devices.size());
    for (std::size_t i = 0; i < devices.size(); ++i)
      buckets[i] = zeros.emplace_back(upload(devices[i], std::vector{0.0F})).data<float>();
    link->sum(buckets, 1, [] { return true; });
    return link;
  } catch (const Error& error) {
    if (nvidia::card_count() > 1 || place().local_size == 1) throw;
    throw Error("{}. Each rank sees one card, and if Slurm hides the others, srun needs --gpu-bind=none",
                error.what());
  }
}

/// A GPU's rank has a thread that waits for the card, one that sums, and one of NCCL's or MPI's.
void notice_few_processors() {
  constexpr Index kWanted = 3;
  const std::string own = place().host + ' ' + processor_mask();
  if (usable_processors() >= kWanted * std::ranges::count(gather_on_all(own), own)) return;
  notice(
      fmt::format("a rank with a GPU wants {} processors to itself; ask for more, with Slurm's "
                  "--cpus-per-task or PBS's ncpus",
                  kWanted));
}

}  // namespace

std::shared_ptr<Link> connect(const std::vector<Device>& devices, Reduction wanted) {
  if (on_all_ranks(devices.front().kind == Device::Kind::gpu)) notice_few_processors();
  const std::string reason = wanted == Reduction::mpi ? "--reduce asks for it" : why_no_nccl(devices);
  if (reason.empty()) {
    std::string ticket = place().is_root() ? nccl()->new_ticket() : "";
    broadcast(ticket);
    notice("NCCL sums the gradients");
    return connect_by_nccl(devices, ticket);
  }
  if (wanted == Reduction::nccl) throw Error("--reduce asks for NCCL, but {}", reason);
  auto link = std::make_shared<MpiLink>(devices);
  notice(fmt::format("MPI sums the gradients{}, since {}",
                     link->is_pinned() ? " through pinned host memory" : "", reason));
  return link;
}

}  // namespace pragmanet::cluster
