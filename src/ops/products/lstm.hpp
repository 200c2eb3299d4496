#pragma once

#include "ops/products/dense.hpp"

namespace pragmanet {

/// An LSTM along the input's width, from zeros. Gates lie in PyTorch's order: input, forget, cell, output.
/// Peepholes let the first two see the old cell, and the last the new one.
///   parameters  [4 hidden][channels], [4 hidden][hidden], bias [4 hidden], and any peepholes [3][hidden]
struct Lstm {
  static constexpr std::string_view kName = "lstm";
  Shape input;
  Index hidden = 1;
  bool peepholes = false;
  bool last_only = false;  ///< The output is the last step's alone.

  Shape output() const { return {hidden, 1, last_only ? 1 : input.width}; }
  bool operator==(const Lstm&) const = default;
  double flops() const { return 2.0 * 4 * hidden * input.channels * input.width + recurrent_flops(); }
  double recurrent_flops() const { return 2.0 * 4 * hidden * hidden * input.width; }

  std::vector<ParameterSpec> parameters() const {
    using enum ParameterSpec::Role;
    std::vector<ParameterSpec> specs{{"weight_ih", recurrent, 4 * hidden, {input.channels}},
                                     {"weight_hh", recurrent, 4 * hidden, {hidden}},
                                     {"bias", bias, 4 * hidden}};
    if (peepholes) specs.push_back({"peephole", bias, 3 * hidden});
    return specs;
  }

  static Lstm read(const auto& in) {
    in.allow({"width", "peepholes", "output"});
    const Shape& input = in.only_input();
    in.require(input.pixels() == input.width, "", "an LSTM takes a sequence, of height 1, but gets {}",
               to_string(input));
    const Lstm op{input, in.number("width", kExtent), in.flag("peepholes", false),
                  in.flag("output", false, "all", "last")};
    in.require(4.0 * op.hidden * input.width <= limits::kSample, "",
               "this layer's gates have over 2^30 elements for one sample");
    return op;
  }

  template <class Case>
  static std::vector<Case> cases() {
    using namespace for_cases;
    return {
        {"peepholes", {Lstm{{3, 1, 4}, 9, true}}, 3, kQuick},
        {"last step only", {Lstm{{8, 1, 3}, 4, false, true}}, 2, kQuick, kFirstLayer},
        {"several panels of weights", {Lstm{{3, 1, 3}, 131}}, 2},
        {"one step", {Lstm{{5, 1, 1}, 17, true, true}}, 2},
        {"many samples", {Lstm{{2, 1, 6}, 3, true}}, 301},
    };
  }
};

namespace loops {

/// One step of an LSTM's cells, for N samples of length L and H = `width`.
template <class T>
struct LstmStep {
  Index samples, length, width, time = 0;
  bool last_only;
  const T* peepholes;  ///< Null if there are none.
  T* gates;            ///< [N][L][4H]: the input's product, then the gates, then their gradients.
  T* memories;         ///< [N][L][H]: the cells.
  T* before;           ///< [N][L][H]: the output of the step before.
  T* hidden;           ///< [N][H]: the latest output, or its gradient from the step after.
  T* recurrent;        ///< [N][4H]: its product, or this step's gradients.
  T* carry;            ///< [N][H]: the cell's gradient from the step after.
  T* peephole_sums;    ///< [N][3H]
  T* y;
  const T* dy;
};

template <class T>
void lstm_forward(int device, const LstmStep<T>& step) {
  const Index N = step.samples, L = step.length, H = step.width, t = step.time;
  const bool last_only = step.last_only;
  const T *peepholes = step.peepholes, *recurrent = step.recurrent;
  T *gates = step.gates, *memories = step.memories, *before = step.before, *hidden = step.hidden, *y = step.y;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(peepholes, recurrent, gates, memories, before, hidden, y)
  for (Index n = 0; n < N; ++n) {
    for (Index h = 0; h < H; ++h) {
      const Index at = (n * L + t) * H + h;
      T* gate = gates + (n * L + t) * 4 * H + h;
      const T* product = recurrent + n * 4 * H + h;
      const T old = t > 0 ? memories[at - H] : 0;
      const T i = sigmoid(gate[0] + (t > 0 ? product[0] : 0) + (peepholes ? peepholes[h] * old : 0));
      const T f = sigmoid(gate[H] + (t > 0 ? product[H] : 0) + (peepholes ? peepholes[H + h] * old : 0));
      const T g = std::tanh(gate[2 * H] + (t > 0 ? product[2 * H] : 0));
      const T cell = f * old + i * g;
      const T o =
          sigmoid(gate[3 * H] + (t > 0 ? product[3 * H] : 0) + (peepholes ? peepholes[2 * H + h] * cell : 0));
      gate[0] = i;
      gate[H] = f;
      gate[2 * H] = g;
      gate[3 * H] = o;
      memories[at] = cell;
      before[at] = t > 0 ? hidden[n * H + h] : 0;
      y[last_only ? n * H + h : at] = hidden[n * H + h] = o * std::tanh(cell);
    }
  }
}

template <class T>
void lstm_backward(int device, const LstmStep<T>& step) {
  const Index N = step.samples, L = step.length, H = step.width, t = step.time;
  const bool last_only = step.last_only, last = t == L - 1;
  const T *peepholes = step.peepholes, *memories = step.memories, *hidden = step.hidden, *dy = step.dy;
  T *gates = step.gates, *recurrent = step.recurrent, *carry = step.carry,
    *peephole_sums = step.peephole_sums;
#pragma omp target teams distribute parallel for collapse(2) device(device) \
    is_device_ptr(peepholes, memories, hidden, dy, gates, recurrent, carry, peephole_sums)
  for (Index n = 0; n < N; ++n) {
    for (Index h = 0; h < H; ++h) {
      const Index at = (n * L + t) * H + h, own = n * H + h;
      T *gate = gates + (n * L + t) * 4 * H + h, *copy = recurrent + n * 4 * H + h,
        *sums = peephole_sums + n * 3 * H + h;
      const T i = gate[0], f = gate[H], g = gate[2 * H], o = gate[3 * H];
      const T cell = memories[at], old = t > 0 ? memories[at - H] : 0, squashed = std::tanh(cell);
      const T d_hidden = (last ? 0 : hidden[own]) + (!last_only ? dy[at] : last ? dy[own] : 0);
      const T d_o = d_hidden * squashed * o * (1 - o);
      const T d_cell = (last ? 0 : carry[own]) + d_hidden * o * (1 - squashed * squashed) +
                       (peepholes ? d_o * peepholes[2 * H + h] : 0);
      const T d_i = d_cell * g * i * (1 - i), d_f = d_cell * old * f * (1 - f);
      carry[own] = d_cell * f + (peepholes ? d_i * peepholes[h] + d_f * peepholes[H + h] : 0);
      gate[0] = copy[0] = d_i;
      gate[H] = copy[H] = d_f;
      gate[2 * H] = copy[2 * H] = d_cell * i * (1 - g * g);
      gate[3 * H] = copy[3 * H] = d_o;
      sums[0] = (last ? 0 : sums[0]) + d_i * old;
      sums[H] = (last ? 0 : sums[H]) + d_f * old;
      sums[2 * H] = (last ? 0 : sums[2 * H]) + d_o * cell;
    }
  }
}

SHARED_LOOPS(lstm_forward);
SHARED_LOOPS(lstm_backward);

/// Every back end's: its own dense kernels make the products, and a cell kernel does the rest.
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
  LstmKernel(int device, const Lstm& op, const Request& request, const Plan& plan, std::function<void()> wait,
             Cells cells)
      : wait_(std::move(wait)),
        device_(device),
        op_(op),
        length_(op.input.width),
        cells_(std::move(cells)),
        from_input_(plan, {{op.input.channels}, 4 * op.hidden},
                    {.slice = request.slice * length_,
                     .input_gradient = request.input_gradient,
                     .weight_gradient = request.weight_gradient}),
        one_step_(plan, {{op.hidden}, 4 * op.hidden, {}, false},
                  {.slice = request.slice,
                   .input_gradient = request.backward() ? Write::overwrite : Write::skip,
                   .recurrent = true}),
        all_steps_(plan, {{op.hidden}, 4 * op.hidden, {}, false},
                   {.slice = request.slice * length_, .weight_gradient = request.weight_gradient}) {
    const Index step = request.slice * op.hidden;
    gates_ = state_.reserve<T>(4 * length_ * step);
    memories_ = state_.reserve<T>(length_ * step);
    before_ = state_.reserve<T>(length_ * step);
    hidden_ = state_.reserve<T>(step);
    recurrent_ = state_.reserve<T>(4 * step);
    carry_ = state_.reserve<T>(step);
    peephole_sums_ = state_.reserve<T>(3 * step);
  }

  bool has_all_products() const { return from_input_.kernel && one_step_.kernel && all_steps_.kernel; }

  Needs needs() const override {
    Needs needs{.state_bytes = state_.bytes(), .backward_reads_outputs = false};
    for (const Product* product : {&from_input_, &one_step_, &all_steps_})
      needs.workspace_bytes = std::max(needs.workspace_bytes, product->kernel->needs().workspace_bytes);
    return needs;
  }

  void forward(const Call& call) override {
    LstmStep<T> step = bind(call);
    from_input_.kernel->forward(from_input_.call);
    for (step.time = 0; step.time < length_; ++step.time) {
      one_step_.call.repeats = step.time > 1;
      if (step.time > 0) one_step_.kernel->forward(one_step_.call);
      wait_();
      cells_(step, true);
    }
  }

  /// Back through time. It leaves each gate's gradient in place of the gate.
  void begin_backward(const Call& call) override {
    LstmStep<T> step = bind(call);
    for (step.time = length_ - 1; step.time >= 0; --step.time) {
      wait_();  // For the later step's product or, at first, for the layer above.
      cells_(step, false);
      one_step_.call.repeats = step.time < length_ - 1;
      if (step.time > 0) one_step_.kernel->data_gradient(one_step_.call);
    }
  }

  void weight_gradient(const Call& call) override {
    if (op_.peepholes) {
      bias_gradient(device_, {3 * op_.hidden}, call.samples, array_at<T>(call.state, peephole_sums_),
                    static_cast<T*>(call.parameters[3].gradient), !call.first_slice);
    }
    from_input_.kernel->weight_gradient(from_input_.call);
    all_steps_.kernel->weight_gradient(all_steps_.call);
  }

  void data_gradient(const Call&) override { from_input_.kernel->data_gradient(from_input_.call); }

 private:
  /// A dense layer with no activation, which therefore keeps no state and has nothing to begin.
  struct Product {
    Product(const Plan& plan, const Dense& op, Request request) : call{.inputs = {{}}, .outputs = {{}}} {
      request.scalar = kScalarOf<T>;
      kernel = plan(op, request);
      call.parameters.resize(op.bias ? 2 : 1);
    }

    void bind(const Call& outer, Index samples, Operand input, T* output, Operand weights) {
      call.inputs[0] = input;
      call.outputs[0] = {output, output};
      call.parameters[0] = weights;
      call.workspace = outer.workspace;
      call.samples = samples;
      call.first_slice = outer.first_slice;
    }

    std::unique_ptr<Kernel> kernel;
    Call call;
  };

  LstmStep<T> bind(const Call& call) {
    const auto array = [&](Index offset) { return array_at<T>(call.state, offset); };
    from_input_.bind(call, call.samples * length_, call.inputs[0], array(gates_), call.parameters[0]);
    from_input_.call.parameters[1] = call.parameters[2];
    one_step_.bind(call, call.samples, {array(hidden_), array(hidden_)}, array(recurrent_),
                   call.parameters[1]);
    all_steps_.bind(call, call.samples * length_, {array(before_)}, array(gates_), call.parameters[1]);
    const Tensors<T> t(call);
    return {.samples = call.samples,
            .length = length_,
            .width = op_.hidden,
            .last_only = op_.last_only,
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
  int device_;
  Lstm op_;
  Index length_;
  Cells cells_;
  Product from_input_, one_step_, all_steps_;
  Arena state_;
  Index gates_, memories_, before_, hidden_, recurrent_, carry_, peephole_sums_;
};

template <class T>
class LoopsKernel<T, Lstm> final : public LstmKernel<T> {
 public:
  LoopsKernel(const Device& device, const Lstm& op, const Request& request)
      : LstmKernel<T>(
            device.id, op, request,
            [&](const Dense& product, const Request& its) {
              return std::make_unique<LoopsKernel<T, Dense>>(device, product, its);
            },
            [] {}, LstmKernel<T>::plain_cells(device.id)) {}
};

}  // namespace loops
}  // namespace pragmanet
