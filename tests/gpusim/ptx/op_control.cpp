// Branches, calls, barriers, fences and traps. The scheduler in warp.cpp and team.cpp carries most of them
// out.
#include "ptx/decoder.hpp"
#include "ptx/module.hpp"

namespace gpusim {
namespace {

std::vector<Parameter> parameters(const Argument& list) {
  std::vector<Parameter> result;
  for (const Term& term : list.terms) {
    require(term.kind == Term::kVariable && term.space == Space::kLocal);
    result.push_back({uint32_t(term.value.bits), term.size});
  }
  return result;
}

// call (results), target, (arguments), prototype; all but the target may be missing.
void decode_call(Decoder& d) {
  CallSite site;
  size_t next = 0;
  if (d.argument(0).in_parentheses) site.results = parameters(d.argument(next++));
  const Term& target = d.terms(next++, 1)[0];
  if (target.kind == Term::kVariable)
    require(site.callee = d.function.module->function_at(target.value.bits));
  else
    d.in.operands[0] = d.source(target, kTypeOf<uint64_t>);
  if (next < d.argument_count() && d.argument(next).in_parentheses)
    site.arguments = parameters(d.argument(next));
  d.in.flow = Flow::kCall;
  d.in.immediate = d.function.calls.size();
  d.function.calls.push_back(std::move(site));
}

// The operands become: the barrier's number, the thread count or 0, and for .red the result and the vote.
void decode_barrier(Decoder& d) {
  if (d.take("warp")) {
    require(d.take("sync"));
    d.in.flow = Flow::kWarpBarrier;
    d.in.members = d.source(0, kWord);
    return;
  }
  d.take("cta");
  d.in.flow = Flow::kBarrier;
  d.in.ordered = d.take("aligned") || d.name == "bar";
  const bool reduces = d.take("red");
  const int kind = d.take_one({"sync", "arrive", "popc", "and", "or"});
  require(kind >= 0 && reduces == (BarrierKind(kind) >= BarrierKind::kCount));
  d.in.mode = kind;
  d.in.operands[0] = d.source(reduces, kWord);
  d.in.operands[1] =
      d.argument_count() > 1 + 2u * reduces ? d.source(1 + reduces, kWord) : d.constant(kWord, 0);
  if (!reduces) return;
  d.in.operands[2] = d.destination(0, d.type());
  d.in.operands[3] = d.source(d.argument_count() - 1, kTypeOf<bool>);
}

}  // namespace

bool decode_control(Decoder& d) {
  if (d.name == "bra") {
    d.take("uni");
    const Term& target = d.terms(0, 1)[0];
    require(target.kind == Term::kLabel);
    d.in.flow = Flow::kBranch;
    d.in.immediate = target.value.bits;
  } else if (d.name == "call") {
    d.take("uni");
    decode_call(d);
  } else if (d.name == "ret" || d.name == "exit") {
    d.take("uni");
    d.in.flow = d.name == "ret" ? Flow::kReturn : Flow::kExit;
  } else if (d.name == "bar" || d.name == "barrier") {
    decode_barrier(d);
  } else if (d.name == "trap" || d.name == "brkpt") {
    d.in.run = [](Warp& warp, const Instruction& in, Mask lanes) {
      warp.fault(in, *Lanes(lanes), "the kernel trapped");
    };
  } else if (d.name == "membar" || d.name == "fence" || d.name == "nanosleep" || d.name == "prefetch") {
    // Every access takes effect at once and in order, so these have nothing to do.
    d.ignore({"cta", "gl", "gpu", "sys", "cluster", "sc", "acq_rel", "global", "local", "L1", "L2", "L2::"});
    d.in.run = [](Warp&, const Instruction&, Mask) {};
  } else {
    return false;
  }
  return true;
}

}  // namespace gpusim
