// Sweeps that sum or change whole rows of channels: batch norm's four, with what follows it taken in.
#pragma once

#include "backend/tuned/cpu/tiles/curve_tile.hpp"
#include "backend/tuned/cpu/tiles/finish.hpp"

namespace pragmanet::cpu {

template <int N>
PRAGMANET_INLINE Vector<float, N> gated(const Gate& gate, Vector<float, N> x) {
  if (gate.kind == Gate::Kind::bounds) return between(x, gate.least, gate.most);
  return x * (gate.kind == Gate::Kind::silu ? sigmoid<N>(x) : between(x * (1.0F / 6) + 0.5F, 0, 1));
}

/// The gradient of x.
template <int N>
PRAGMANET_INLINE Vector<float, N> through(const Gate& gate, Vector<float, N> x, Vector<float, N> dy) {
  using Floats = Vector<float, N>;
  if (gate.kind == Gate::Kind::bounds) return ((x <= gate.least) | (x >= gate.most)) ? Floats{} : dy;
  if (gate.kind == Gate::Kind::hard_swish)
    return x <= -3 ? Floats{} : x >= 3 ? dy : dy * (x * (1.0F / 3) + 0.5F);
  const Floats open = sigmoid<N>(x);
  return dy * open * (1 + x * (1 - open));
}

template <class Isa>
void gate_range(Gate gate, Index count, const float* x, const float* dy, float* out, bool add) {
  constexpr int N = Isa::kLanes;
  for_lanes<Isa>(count, [&](auto lanes, Index i) PRAGMANET_INLINE_LAMBDA {
    const auto value = lanes.load(x + i);
    finish(lanes, dy ? through<N>(gate, value, lanes.load(dy + i)) : gated<N>(gate, value), {.add = add}, i,
           out);
  });
}

/// One vector of channels, down a few rows. The channels' terms and sums stay in registers meanwhile.
template <int N, NormSweep::Of What, class Lanes>
PRAGMANET_INLINE void sweep_lanes(const NormSweep& job, Lanes lanes, Range rows, Index channel) {
  using Of = NormSweep::Of;
  using Floats = Vector<float, N>;
  const loops::NormPass<float>& pass = job.pass;
  const Index C = pass.channels, ahead = greatest(kSweepAhead, 4 * C);
  const auto term = [&](Index row)
                        PRAGMANET_INLINE_LAMBDA { return lanes.load(pass.per_channel + row * C + channel); };
  const Floats mean = term(loops::kMean), factor = term(loops::kFactor), shift = term(loops::kShift),
               offset = term(loops::kOffset), slope = term(loops::kSlope);
  Floats sum{}, moment{};
  for (Index at = rows.begin * C + channel; at < rows.end * C; at += C) {
    const auto read = [&](const float* array) PRAGMANET_INLINE_LAMBDA {
      __builtin_prefetch(array + at + ahead);
      return lanes.load(array + at);
    };
    const Floats centred = read(pass.x) - mean, normalised = centred * factor + shift;
    if constexpr (What == Of::sum_values) {
      sum += centred;
      moment += centred * centred;
    } else if constexpr (What == Of::normalise) {
      lanes.store(pass.y + at, gated<N>(job.gate, job.joined ? normalised + read(job.joined) : normalised),
                  job.streams);
    } else if constexpr (What == Of::sum_gradients) {
      Floats passed = read(pass.dy);
      if (!job.joined || pass.relu)
        passed = through<N>(job.gate, job.joined ? read(pass.y) : normalised, passed);
      if (job.passed) lanes.store(job.passed + at, passed, job.streams && job.passed != pass.dy);
      if (job.also) lanes.store(job.also + at, read(job.also) + passed);
      sum += passed;
      moment += passed * centred;
    } else {
      const Floats dy = read(job.passed ? job.passed : pass.dy),
                   passed = job.joined ? dy : through<N>(job.gate, normalised, dy);
      finish(lanes, factor * (passed - offset - centred * slope),
             {.add = pass.add, .streams = job.streams && !pass.add}, at, pass.dx);
    }
  }
  if constexpr (What == Of::sum_values || What == Of::sum_gradients) {
    finish(lanes, sum, {.add = true}, channel, job.sums);
    finish(lanes, moment, {.add = true}, C + channel, job.sums);
  }
}

template <class Isa, NormSweep::Of What>
void sweep_rows(const NormSweep& shared_job) {
  constexpr Index kRows = 4;
  const NormSweep job = shared_job;  // A copy that the stores cannot alias.
  for (Index row = job.rows.begin; row < job.rows.end; row += kRows) {
    for_lanes<Isa>(job.pass.channels, [&](auto lanes, Index channel) PRAGMANET_INLINE_LAMBDA {
      sweep_lanes<Isa::kLanes, What>(job, lanes, {row, least(row + kRows, job.rows.end)}, channel);
    });
  }
}

template <class Isa>
void sweep_norm(const NormSweep& job) {
  using enum NormSweep::Of;
  switch (job.what) {
    case sum_values: return sweep_rows<Isa, sum_values>(job);
    case normalise: return sweep_rows<Isa, normalise>(job);
    case sum_gradients: return sweep_rows<Isa, sum_gradients>(job);
    case data_gradient: return sweep_rows<Isa, data_gradient>(job);
  }
}

template <class Isa>
void add_chunks(const float* first, Index chunks, Index stride, Index count, const Epilogue& epilogue,
                float* out) {
  constexpr Index kStreams = 16;  // As many as the processor will prefetch.
  for (Index done = 0; done < chunks; done += kStreams) {
    const Index end = least(done + kStreams, chunks);
    Epilogue own = end == chunks ? epilogue : Epilogue{};
    own.add = epilogue.add || done > 0;
    for_lanes<Isa>(count, [&](auto lanes, Index column) PRAGMANET_INLINE_LAMBDA {
      Vector<float, Isa::kLanes> sum{};
      for (Index chunk = done; chunk < end; ++chunk) sum += lanes.load(first + chunk * stride + column);
      finish(lanes, sum, own, column, out);
    });
  }
}

}  // namespace pragmanet::cpu
