#include "ptx/warp.hpp"

#include <algorithm>
#include <cstring>

#include "driver/memory.hpp"
#include "ptx/builtins.hpp"
#include "ptx/decoder.hpp"
#include "ptx/module.hpp"
#include "ptx/team.hpp"

namespace gpusim {
namespace {

constexpr uint32_t kStackForCalls = 64 << 10, kStackAlignment = 64;
constexpr int kMaxCallDepth = 500;
// Lanes in a loop that has polled memory this often may be waiting for others, so they let those run.
constexpr int kPollsBeforeYield = 64;

std::byte* bytes_of(std::vector<Row>& rows) { return reinterpret_cast<std::byte*>(rows.data()); }

bool runs_before(const Path& a, const Path& b) {
  if ((a.state == Path::kReady) != (b.state == Path::kReady)) return a.state == Path::kReady;
  return a.frame->depth != b.frame->depth ? a.frame->depth > b.frame->depth : a.at->rank < b.at->rank;
}

void copy_parameters(const Warp& warp, Mask lanes, const Frame& from, const std::vector<Parameter>& sources,
                     const Frame& to, const std::vector<Parameter>& targets) {
  for (size_t i = 0; i < std::min(sources.size(), targets.size()); ++i)
    for (int lane : Lanes(lanes))
      std::memcpy(warp.stack(lane) + to.stack_base + targets[i].offset,
                  warp.stack(lane) + from.stack_base + sources[i].offset,
                  std::min(sources[i].size, targets[i].size));
}

}  // namespace

Mask& Path::predicate(Operand operand) const {
  return *reinterpret_cast<Mask*>(
      bytes_of(operand.is_constant ? frame->function->constants : frame->registers) + operand.offset);
}

uint32_t Path::value(Operand operand) const { return (&predicate(operand))[std::countr_zero(lanes)]; }

void Warp::start(Team& new_team, int new_index, Mask lanes, Function& kernel) {
  team = &new_team;
  index = new_index;
  live = lanes;
  polls = 0;
  copies.clear();
  std::ranges::fill(committed_groups, 0);
  const uint32_t stride = align_up(kernel.stack_bytes, kStackAlignment) + kStackAlignment +
                          (kernel.calls.empty() ? 0 : kStackForCalls);
  if (stride > stack_stride_) {
    stack_stride_ = stride;
    stacks_ = std::make_unique_for_overwrite<std::byte[]>(size_t{stride} * kWarpSize);
  }
  for (auto& old : frames_) old->lanes = 0;
  frame = nullptr;
  paths = {{kernel.code.data(), &enter(nullptr, kernel, lanes), lanes}};
}

bool Warp::run() {
  for (bool ran = false;; ran = true) {
    const auto first = std::ranges::min_element(paths, runs_before);
    if (first == paths.end() || first->state != Path::kReady) return ran;
    const Path path = *first;
    paths.erase(first);
    follow(path);
  }
}

void Warp::add(Path path) {
  if (!path.lanes) return;
  const auto same = std::ranges::find_if(
      paths, [&](const Path& other) { return other.at == path.at && other.frame == path.frame; });
  if (same == paths.end())
    paths.push_back(path);
  else
    *same = {path.at, path.frame, path.lanes | same->lanes};
}

// The interpreter's inner loop.
void Warp::follow(Path path) {
  frame = path.frame;
  banks_[0] = bytes_of(frame->registers);
  banks_[1] = bytes_of(frame->function->constants);
  const Mask active = path.lanes;
  uint64_t executed = 0;
  for (const Instruction* at = path.at;;) {
    const Instruction& in = *at++;
    executed += in.counted;
    const Mask lanes = active & (*row<Mask>(in.guard) ^ in.guard_flip);
    if (in.flow == Flow::kNext) {
      if (lanes) in.run(*this, in, lanes);
      continue;
    }
    if (!lanes && (paths.empty() || in.flow != Flow::kBranch)) continue;
    add({at, frame, active & ~lanes});
    Path next{at, frame, lanes};
    if (!lanes || leave(in, next)) break;
    if (lanes != active || (in.flow == Flow::kBranch && !paths.empty())) {
      add(next);
      break;
    }
    at = next.at;
  }
  team->counts.lane_instructions += executed * std::popcount(active);
}

// Carries out an instruction that concerns the scheduler. True if the lanes have left `path`; false if
// they may go on from `path.at`, which starts as the next instruction.
bool Warp::leave(const Instruction& in, Path& path) {
  switch (in.flow) {
    case Flow::kBranch:
      path.at = &frame->function->code[in.immediate];
      if (path.at->rank > in.rank || polls < kPollsBeforeYield) return false;
      polls = 0;
      add({path.at, frame, path.lanes, Path::kYielded});
      return true;
    case Flow::kCollective:
    case Flow::kWarpBarrier:
      if (!lanes_meet(in, path)) return add({&in, frame, path.lanes, Path::kAwaitsLanes}), true;
      if (in.run) in.run(*this, in, path.lanes);
      return false;
    case Flow::kBarrier: add({&in, frame, path.lanes, Path::kAwaitsTeam}); return true;
    case Flow::kCall: call(in, path.lanes); return true;
    case Flow::kReturn: frame->caller ? return_from(path.lanes) : exit(path.lanes); return true;
    default: exit(path.lanes); return true;
  }
}

// Whether all the lanes that a collective instruction names are there. Warp barriers also meet each other.
bool Warp::lanes_meet(const Instruction& in, const Path& path) {
  if (path.lanes == kAllLanes && in.members.is_constant && *row<Mask>(in.members) == kAllLanes) return true;
  Mask members = 0;
  for (int lane : Lanes(path.lanes)) {
    const Mask named = row<Mask>(in.members)[lane];
    if (!(named >> lane & 1)) fault(in, lane, format("the member mask %#x leaves out this lane", named));
    members |= named;
  }
  const auto is_partner = [&](const Path& other) {
    return in.flow == Flow::kWarpBarrier && other.state == Path::kAwaitsLanes && other.at->flow == in.flow &&
           !(other.lanes & ~members);
  };
  Mask missing = members & live & ~path.lanes;
  for (const Path& other : paths)
    if (is_partner(other)) missing &= ~other.lanes;
  if (missing) return false;
  for (Path& other : paths)
    if (is_partner(other)) other = {other.at + 1, other.frame, other.lanes};
  return true;
}

Frame& Warp::enter(const Instruction* call, Function& function, Mask lanes) {
  auto found = std::ranges::find_if(frames_, [&](const auto& f) {
    return f->lanes && f->caller == frame && f->call == call && f->function == &function;
  });
  if (found == frames_.end()) found = std::ranges::find(frames_, Mask{0}, &Frame::lanes);
  Frame& entered = found != frames_.end() ? **found : *frames_.emplace_back(std::make_unique<Frame>());
  entered.function = &function;
  entered.caller = frame;
  entered.call = call;
  entered.lanes |= lanes;
  entered.depth = frame ? frame->depth + 1 : 0;
  entered.stack_base = frame ? align_up(frame->stack_end(), kStackAlignment) : 0;
  if (entered.stack_end() > stack_stride_ || entered.depth > kMaxCallDepth)
    fault(*call, *Lanes(lanes), "stack overflow");
  if (entered.registers.size() < function.register_rows) entered.registers.resize(function.register_rows);
  if (function.stack_bytes)
    for (int lane : Lanes(lanes))
      std::memset(stack(lane) + entered.stack_base, kFreshByte, function.stack_bytes);
  return entered;
}

void Warp::call(const Instruction& in, Mask lanes) {
  const CallSite& site = frame->function->calls[in.immediate];
  while (lanes) {
    Function* callee = site.callee;
    Mask group = lanes;
    if (!callee) {
      const uint64_t* targets = row<uint64_t>(in.operands[0]);
      const int first = *Lanes(lanes);
      for (int lane : Lanes(lanes)) group &= ~(Mask{targets[lane] != targets[first]} << lane);
      callee = frame->function->module->function_at(targets[first]);
      if (!callee || callee->is_kernel)
        fault(in, first, format("call of %#lx, which is no device function", targets[first]));
    }
    lanes &= ~group;
    if (callee->body) {
      decode(*callee);
      Frame& entered = enter(&in, *callee, group);
      copy_parameters(*this, group, *frame, site.arguments, entered, callee->parameters);
      add({callee->code.data(), &entered, group});
    } else {
      for (int lane : Lanes(group)) call_builtin(*this, in, lane, callee->name);
      add({&in + 1, frame, group});
    }
  }
}

void Warp::return_from(Mask lanes) {
  Frame& caller = *frame->caller;
  copy_parameters(*this, lanes, *frame, frame->function->results, caller,
                  caller.function->calls[frame->call->immediate].results);
  frame->lanes &= ~lanes;
  add({frame->call + 1, &caller, lanes});
}

void Warp::exit(Mask lanes) {
  live &= ~lanes;
  for (Path& other : paths)
    if (other.state == Path::kAwaitsLanes) other.state = Path::kReady;
}

void Warp::fault(const Instruction& in, int lane, const std::string& what) const {
  const Function& kernel = team->launch().kernel;
  fail(format("kernel %s, device %d, team %lu, thread %d, PTX line %d `%s`: %s",
              readable_name(kernel.name).c_str(), kernel.module->device(), team->index(),
              index * kWarpSize + lane, in.line, kernel.module->text_of_line(in.line).c_str(), what.c_str()));
}

}  // namespace gpusim
