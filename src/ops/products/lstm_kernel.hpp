// Every back end's LSTM: its own dense kernels make the products, and a cell kernel does the rest.
#pragma once

#include <span>
#include <utility>

#include "ops/layout/free_tensor.hpp"
#include "ops/products/lstm.hpp"

namespace pragmanet::loops {

/// Where the steps of a slice's sequences lie, as LstmStep describes it.
class Packing {
 public:
  Packing(Index slice, Index length)
      : length_(length), starts_(length + 2), lengths_(slice), tables_(slice) {}

  /// For sequences that have every step.
  void fill(Index samples) {
    for (Index t = 0; t <= length_ + 1; ++t) starts_[t] = std::min(t, length_) * samples;
  }

  /// One with no tokens has a step of padding.
  template <class T>
  void measure(Index samples, const T* tokens) {
    std::ranges::fill(starts_, 0);
    for (Index n = 0; n < samples; ++n) {
      Index& length = lengths_[n] = length_;
      while (length > 1 && tokens[n * length_ + length - 1] == 0) --length;
      for (Index t = 1; t <= length; ++t) ++starts_[t];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    tables_.assign(samples * (1 + length_), -1);
    const std::span order(tables_.data(), samples);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](std::int32_t n) { return std::pair(-lengths_[n], n); });
    for (Index place = 0; place < samples; ++place) {
      for (Index t = 0; t < lengths_[order[place]]; ++t)
        tables_[samples + order[place] * length_ + t] = static_cast<std::int32_t>(starts_[t] + place);
    }
  }

  Index first_row(Index time) const { return starts_[time]; }
  Index samples_at(Index time) const { return starts_[time + 1] - starts_[time]; }
  Index rows() const { return starts_.back(); }

  /// After `measure`: LstmStep's order, and then the rows that `lstm_pack` takes.
  const std::vector<std::int32_t>& tables() const { return tables_; }

 private:
  Index length_;
  std::vector<Index> starts_, lengths_;
  std::vector<std::int32_t> tables_;
};

template <class T>
class LstmKernel : public Kernel {
 public:
  /// Complete on return.
  using Cells = std::function<void(const LstmStep<T>&, bool forward)>;

  using Plan = std::function<std::unique_ptr<Kernel>(const Dense&, const Request&)>;

  static Cells plain_cells(int device) {
    return [device](const LstmStep<T>& step, bool forward) {
      forward ? lstm_forward(device, step) : lstm_backward(device, step);
    };
  }

  /// `wait` returns when the products are complete.
  LstmKernel(Device device, const Lstm& op, const Request& request, const Plan& plan,
             std::function<void()> wait, Cells cells)
      : wait_(std::move(wait)),
        device_(std::move(device)),
        op_(op),
        length_(op.input.width),
        slice_(request.slice * op.rows()),
        add_(request.input_gradient == Write::add),
        cells_(std::move(cells)),
        packing_(slice_, length_),
        from_input_(plan, {{op.input.channels}, 4 * op.hidden},
                    {.slice = slice_ * length_,
                     .input_gradient = request.data_gradient() ? Write::overwrite : Write::skip,
                     .weight_gradient = request.weight_gradient}),
        one_step_(plan, {{op.hidden}, 4 * op.hidden, {}, false},
                  {.slice = slice_,
                   .input_gradient = request.backward() ? Write::overwrite : Write::skip,
                   .recurrent = true}),
        all_steps_(plan, {{op.hidden}, 4 * op.hidden, {}, false},
                   {.slice = slice_ * length_, .weight_gradient = request.weight_gradient}) {
    const Index step = slice_ * op.hidden;
    packed_ = state_.reserve<T>(request.slice * op.input.size());
    gates_ = state_.reserve<T>(4 * length_ * step);
    memories_ = state_.reserve<T>(length_ * step);
    before_ = state_.reserve<T>(length_ * step);
    hidden_ = state_.reserve<T>(step);
    recurrent_ = state_.reserve<T>(4 * step);
    carry_ = state_.reserve<T>(step);
    peephole_sums_ = state_.reserve<T>(3 * step);
    tables_ = state_.reserve<std::int32_t>(op.skips_padding ? slice_ * (1 + length_) : 0);
  }

  bool has_all_products() const { return from_input_.kernel && one_step_.kernel && all_steps_.kernel; }

  Needs needs() const override {
    Needs needs = kReadsNeither.with_state(state_.bytes());
    for (const Product* product : {&from_input_, &one_step_, &all_steps_})
      needs.workspace_bytes = std::max(needs.workspace_bytes, product->kernel->needs().workspace_bytes);
    return needs;
  }

  Effort effort() const override {
    const double share = 1.0 * packing_.rows() / (packing_.samples_at(0) * length_);
    return {share < 1 ? Shortcut::unpadded : Shortcut::none, share};
  }

  void forward(const Call& call) override {
    wait_();
    arrange(call);
    LstmStep<T> step = bind(call);
    lstm_pack<T>(device_.id, sequences(call), length_, op_.input.channels, rows(call), call.input<T>(0),
                 array_at<T>(call.state, packed_), false, false);
    from_input_.kernel->forward(from_input_.call);
    for (Index time = 0; packing_.samples_at(time) > 0; ++time) {
      go_to(time, step);
      one_step_.call.repeats = time > 1;
      if (time > 0) one_step_.kernel->forward(one_step_.call);
      wait_();
      cells_(step, true);
    }
  }

  /// Back through time. It leaves each gate's gradient in place of the gate.
  void begin_backward(const Call& call) override {
    LstmStep<T> step = bind(call);
    for (Index time = length_ - 1; time >= 0; --time) {
      if (packing_.samples_at(time) == 0) continue;
      wait_();  // For the later step's product or, at first, for the layer above.
      go_to(time, step);
      cells_(step, false);
      one_step_.call.repeats = step.continuing > 0;
      if (time > 0) one_step_.kernel->data_gradient(one_step_.call);
    }
  }

  void weight_gradient(const Call& call) override {
    if (op_.peepholes) {
      bias_gradient(device_.id, {3 * op_.hidden}, sequences(call), array_at<T>(call.state, peephole_sums_),
                    static_cast<T*>(call.parameters[3].gradient), !call.first_slice);
    }
    from_input_.kernel->weight_gradient(from_input_.call);
    all_steps_.kernel->weight_gradient(all_steps_.call);
  }

  void data_gradient(const Call& call) override {
    from_input_.kernel->data_gradient(from_input_.call);
    wait_();
    lstm_pack<T>(device_.id, sequences(call), length_, op_.input.channels, rows(call),
                 array_at<T>(call.state, packed_), call.input_gradient<T>(0), true, add_);
  }

 private:
  /// A dense layer with no activation, which therefore keeps no state and has nothing to begin.
  struct Product {
    Product(const Plan& plan, const Dense& op, Request request) : call{.inputs = {{}}, .outputs = {{}}} {
      request.scalar = kScalarOf<T>;
      kernel = plan(op, request);
      call.parameters.resize(op.bias ? 2 : 1);
    }

    /// The input's gradient takes its place.
    void bind(const Call& outer, Index samples, T* input, T* output, Operand weights) {
      call.inputs[0] = {input, input};
      call.outputs[0] = {output, output};
      call.parameters[0] = weights;
      call.workspace = outer.workspace;
      call.samples = samples;
      call.first_slice = outer.first_slice;
    }

    std::unique_ptr<Kernel> kernel;
    Call call;
  };

  Index sequences(const Call& call) const { return call.samples * op_.rows(); }

  /// The host chooses the products' sizes, so it must fetch the tokens.
  void arrange(const Call& call) {
    if (!op_.skips_padding) return packing_.fill(sequences(call));
    packing_.measure(sequences(call), download(device_, call.input<T>(1), sequences(call) * length_).data());
    upload(device_, call.state + tables_, packing_.tables());
    if (!op_.last_only)
      repeat_row<T>(device_.id, call.samples, op_.output().size(), nullptr, Tensors<T>(call).y);
  }

  const std::int32_t* order(const Call& call) const {
    return op_.skips_padding ? array_at<std::int32_t>(call.state, tables_) : nullptr;
  }
  const std::int32_t* rows(const Call& call) const {
    return order(call) ? order(call) + sequences(call) : nullptr;
  }

  void go_to(Index time, LstmStep<T>& step) {
    step.time = time;
    step.samples = packing_.samples_at(time);
    step.continuing = packing_.samples_at(time + 1);
    step.row = packing_.first_row(time);
    step.earlier_row = packing_.first_row(std::max<Index>(time - 1, 0));
    one_step_.call.samples = step.samples;
  }

  LstmStep<T> bind(const Call& call) {
    const auto array = [&](Index offset) { return array_at<T>(call.state, offset); };
    from_input_.bind(call, packing_.rows(), array(packed_), array(gates_), call.parameters[0]);
    from_input_.call.parameters[1] = call.parameters[2];
    one_step_.bind(call, 0, array(hidden_), array(recurrent_), call.parameters[1]);
    all_steps_.bind(call, packing_.rows(), array(before_), array(gates_), call.parameters[1]);
    const Tensors<T> t(call);
    return {.length = length_,
            .width = op_.hidden,
            .last_only = op_.last_only,
            .gives_cell = op_.gives_cell,
            .order = order(call),
            .peepholes = op_.peepholes ? static_cast<const T*>(call.parameters[3].value) : nullptr,
            .gates = array(gates_),
            .memories = array(memories_),
            .before = array(before_),
            .hidden = array(hidden_),
            .recurrent = array(recurrent_),
            .carry = array(carry_),
            .peephole_sums = array(peephole_sums_),
            .y = t.y,
            .dy = t.dy};
  }

  std::function<void()> wait_;
  Device device_;
  Lstm op_;
  Index length_;
  Index slice_;  // In sequences.
  bool add_;
  Cells cells_;
  Packing packing_;
  Product from_input_, one_step_, all_steps_;
  Arena state_;
  Index packed_, gates_, memories_, before_, hidden_, recurrent_, carry_, peephole_sums_, tables_;
};

template <class T>
class LoopsKernel<T, Lstm> final : public LstmKernel<T> {
 public:
  LoopsKernel(const Device& device, const Lstm& op, const Request& request)
      : LstmKernel<T>(
            device, op, request,
            [&](const Dense& product, const Request& its) {
              return std::make_unique<LoopsKernel<T, Dense>>(device, product, its);
            },
            [] {}, LstmKernel<T>::plain_cells(device.id)) {}
};

}  // namespace pragmanet::loops
