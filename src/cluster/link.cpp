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

/// Sums `own` over the ranks, in place. Each part goes once round the ring to be added up, and once more to
/// be handed out. (Open MPI's own nonblocking sum takes twice as long.) False if it gave up.
bool sum_round_the_ring(std::span<float> own, float* scratch, const Link::Pause& pause) {
  const Index ranks = place().size;
  const auto part = [&](Index turn) {
    const Range range = Range{0, std::ssize(own)}.part((place().rank + 2 * ranks - turn) % ranks, ranks);
    return own.subspan(range.begin, range.size());
  };
  for (Index turn = 0; turn < 2 * (ranks - 1); ++turn) {
    const bool adds = turn < ranks - 1;
    const std::span<float> coming = part(turn + 1);
    transport().start_passing(part(turn), adds ? std::span(scratch, coming.size()) : coming);
    while (!transport().has_passed()) {
      if (!pause()) return false;
    }
    if (adds) std::transform(coming.begin(), coming.end(), scratch, coming.begin(), std::plus{});
  }
  return true;
}

/// A rank adds up its own devices' buckets on the host, and then joins the ring.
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
    const bool in_place = devices_.front().is_host();
    float *const scratch = memory_.get(), *const own = in_place ? buckets.front() : scratch + count;
    const Index bytes = bytes_of<float>(count), first = in_place ? 1 : 0;
    for (Index i = first; i < std::ssize(buckets); ++i) {
      copy_bytes(host_device(), i == 0 ? own : scratch, devices_[i], buckets[i], bytes);
      if (i > 0) std::transform(own, own + count, scratch, own, std::plus{});
    }
    if (!sum_round_the_ring({own, own + count}, scratch, pause)) return keep_for_good(memory_);
    for (Index i = first; i < std::ssize(buckets); ++i)
      copy_bytes(devices_[i], buckets[i], host_device(), own, bytes);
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
