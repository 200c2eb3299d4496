#include "check/chain.hpp"

#include <cmath>
#include <deque>

#include "check/guarded_array.hpp"
#include "core/random.hpp"

namespace pragmanet::check {
namespace {

/// Its sums must be kept small. Large ones would hide a fault in the flat of the curve, and round badly.
bool saturates(const Operation& operation) {
  const Activation::Kind kind = activation_of(operation).kind;
  return kind == Activation::Kind::tanh || kind == Activation::Kind::sigmoid;
}

struct Tensor {
  const GuardedArray* value = nullptr;
  const GuardedArray* gradient = nullptr;
  Index count = 0;

  Operand operand() const { return {value->data(), gradient ? gradient->data() : nullptr}; }
};

struct Stage {
  Planned<> planned;
  Request request;
  Tensor input;
  std::vector<Tensor> outputs;
  const GuardedArray* workspace = nullptr;
  Call call;
};

template <class T>
class Chain {
 public:
  Chain(const Case& test, const Inputs& inputs, const Trial& trial, const Planner& planner,
        const Device& device)
      : test_(test),
        inputs_(inputs),
        trial_(trial),
        device_(device),
        slice_(test.samples + (trial.add ? 2 : 0)) {
    const Index size = inputs_of(test.chain.front()).front().shape.size();
    input_ = {&make(slice_ * size), trial.backward && !test.first_layer ? &make(slice_ * size) : nullptr,
              test.samples * size};
    input_.value->write<T>(inputs.x);
    if (input_.gradient && trial.add) input_.gradient->write<T>(inputs.old_dx);
    add_other_inputs();
    for (std::span<const Operation> run = test.chain; !run.empty();)
      run = run.subspan(add_stage(run, planner));
  }

  std::vector<NamedValues> run() {
    for (const Stage& stage : stages_) {
      run_to_completion(*stage.planned.backend, device_, [&] { stage.planned.kernel->forward(stage.call); });
      if (stage.planned.kernel->needs().state_lasts) forward_again(stage);
    }
    std::vector<NamedValues> results;
    for (const Tensor& output : stages_.back().outputs)
      results.push_back({"output", output.value->read<T>(output.count)});
    if (trial_.backward) {
      stages_.back().outputs.front().gradient->write<T>(inputs_.dy);
      for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) backward(*stage);
      if (input_.gradient) results.push_back({"data gradient", input_.gradient->read<T>(input_.count)});
      for (const Tensor& other : others_) {
        if (other.gradient) results.push_back({"other data gradient", other.gradient->read<T>(other.count)});
      }
      for (std::size_t i = 0; i < parameters_.size() && !trial_.frozen; ++i) {
        results.push_back({names_[i] + " gradient", parameters_[i].gradient->read<T>(parameters_[i].count)});
      }
    }
    for (const GuardedArray& array : arrays_) array.require_guards();
    return results;
  }

 private:
  const GuardedArray& make_bytes(Index bytes) { return arrays_.emplace_back(device_, bytes); }
  const GuardedArray& make(Index count) { return make_bytes(bytes_of<T>(count)); }

  Tensor make_tensor(Index room, Index count) {
    return {&make(room), trial_.backward ? &make(room) : nullptr, count};
  }

  void add_other_inputs() {
    const std::vector<TensorSpec> specs = inputs_of(test_.chain.front());
    for (std::size_t i = 0; i < inputs_.others.size(); ++i) {
      const auto& [shape, type] = specs[i + 1];
      const Tensor other{
          &make(slice_ * shape.size()),
          input_.gradient && type == TensorSpec::Type::real ? &make(slice_ * shape.size()) : nullptr,
          test_.samples * shape.size()};
      type == TensorSpec::Type::label ? other.value->write<std::int32_t>(inputs_.others[i])
                                      : other.value->write<T>(inputs_.others[i]);
      if (other.gradient && trial_.add) other.gradient->write<T>(inputs_.old_others[i]);
      others_.push_back(other);
    }
  }

  /// Returns how many operations it covers.
  Index add_stage(std::span<const Operation> run, const Planner& planner) {
    const bool first = stages_.empty();
    Stage stage{.input = first ? input_ : stages_.back().outputs.front()};
    stage.request = {
        .slice = slice_,
        .fuse = trial_.fuse,
        .input_gradient = !stage.input.gradient ? Write::skip
                          : first && trial_.add ? Write::add
                                                : Write::overwrite,
        .weight_gradient = trial_.backward && !trial_.frozen && !parameters_of(run.front()).empty(),
        .training = trial_.backward,
        .scalar = kScalarOf<T>};
    const std::span<const Tensor> others(others_.data(), first ? others_.size() : 0);
    for (const Tensor& other : others)
      stage.request.other_gradients.push_back(other.gradient ? stage.request.input_gradient : Write::skip);
    stage.planned = planner.plan(run, stage.request);
    const Kernel::Needs needs = stage.planned.kernel->needs();
    stage.workspace = &make_bytes(needs.workspace_bytes);

    Call& call = stage.call;
    call = {.inputs = {stage.input.operand()},
            .state = make_bytes(needs.state_bytes).data(),
            .workspace = stage.workspace->data(),
            .samples = test_.samples,
            .batch = slice_,
            .first_slice = !trial_.add,
            .seed = 5,
            .step = 3,
            .first_sample = slice_ - test_.samples};
    for (const Tensor& other : others) call.inputs.push_back(other.operand());
    for (const TensorSpec& spec : outputs_of(run[needs.operations - 1])) {
      stage.outputs.push_back(make_tensor(slice_ * spec.shape.size(), test_.samples * spec.shape.size()));
      call.outputs.push_back(stage.outputs.back().operand());
    }
    for (const Operation& operation : run.first(needs.operations)) {
      for (const ParameterSpec& spec : parameters_of(operation)) {
        const Tensor parameter = make_tensor(spec.size(), spec.size());
        parameter.value->write<T>(inputs_.parameters[parameters_.size()]);
        if (trial_.backward && trial_.add)
          parameter.gradient->write<T>(inputs_.old_gradients[parameters_.size()]);
        parameters_.push_back(parameter);
        names_.emplace_back(spec.name);
        call.parameters.push_back(parameter.operand());
      }
    }
    stages_.push_back(std::move(stage));
    return needs.operations;
  }

  void forward_again(const Stage& stage) const {
    Call call = stage.call;
    call.same_weights = true;
    stage.workspace->poison();
    stage.outputs.front().value->poison();
    run_to_completion(*stage.planned.backend, device_, [&] { stage.planned.kernel->forward(call); });
  }

  /// What the kernel says that it won't read is spoilt for as long as it runs.
  void backward(const Stage& stage) {
    Kernel& kernel = *stage.planned.kernel;
    const Values input = stage.input.value->read<T>(stage.input.count);
    stage.workspace->poison();
    if (!kernel.needs().backward_reads_inputs) stage.input.value->poison();
    if (!kernel.needs().backward_reads_outputs) stage.outputs.front().value->poison();
    run_to_completion(*stage.planned.backend, device_, [&] {
      kernel.begin_backward(stage.call);
      if (stage.request.weight_gradient) kernel.weight_gradient(stage.call);
      if (stage.request.input_gradient != Write::skip) kernel.data_gradient(stage.call);
    });
    stage.input.value->write<T>(input);
  }

  const Case& test_;
  const Inputs& inputs_;
  Trial trial_;
  const Device& device_;
  Index slice_;
  std::deque<GuardedArray> arrays_;
  Tensor input_;
  std::vector<Tensor> others_, parameters_;
  std::vector<std::string> names_;
  std::vector<Stage> stages_;
};

}  // namespace

Inputs::Inputs(const Case& test, Numbers numbers, std::uint64_t seed) {
  Index stream = 0;
  const auto draw = [&](Index count, double scale = 1) {
    const Random random(seed, Random::Purpose::check, stream++);
    Values values(count);
    for (Index i = 0; i < count; ++i) {
      values[i] = static_cast<float>(numbers == Numbers::integers ? random.below(5, i) - 2.0
                                                                  : scale * random.uniform(i));
    }
    return values;
  };
  const Index size = inputs_of(test.chain.front()).front().shape.size();
  const bool scores = std::holds_alternative<SoftmaxLoss>(test.chain.front());
  x = draw(test.samples * size, scores ? 4 : 1);
  if (scores) x.front() = 100;  // Its exponential overflows a float.
  old_dx = draw(test.samples * size);
  dy = draw(test.samples * outputs_of(test.chain.back()).front().shape.size());
  const auto whole_numbers = [&](Index count, Index bound) {
    Values values(count);
    for (Index i = 0; i < count; ++i) values[i] = Random(seed, Random::Purpose::check, -1).below(bound, i);
    return values;
  };
  if (const auto* embedding = std::get_if<Embedding>(&test.chain.front()))
    x = whole_numbers(std::ssize(x), embedding->vocabulary);
  const std::vector<TensorSpec> specs = inputs_of(test.chain.front());
  for (const TensorSpec& spec : std::span(specs).subspan(1)) {
    const Index count = test.samples * spec.shape.size();
    others.push_back(spec.type == TensorSpec::Type::label ? whole_numbers(count, size) : draw(count));
    old_others.push_back(draw(count));
  }
  for (const Operation& operation : test.chain) {
    for (const ParameterSpec& spec : parameters_of(operation)) {
      parameters.push_back(draw(spec.size(), saturates(operation) ? 1 / std::sqrt(spec.filter.size()) : 1));
      if (spec.role == ParameterSpec::Role::running_variance) {
        for (double& variance : parameters.back()) variance = static_cast<float>(std::abs(variance) + 0.5);
      }
      old_gradients.push_back(draw(spec.size()));
    }
  }
}

template <class T>
std::vector<NamedValues> run_chain(const Case& test, const Inputs& inputs, const Trial& trial,
                                   const Planner& planner, const Device& device) {
  return Chain<T>(test, inputs, trial, planner, device).run();
}

template std::vector<NamedValues> run_chain<float>(const Case&, const Inputs&, const Trial&, const Planner&,
                                                   const Device&);
template std::vector<NamedValues> run_chain<double>(const Case&, const Inputs&, const Trial&, const Planner&,
                                                    const Device&);

}  // namespace pragmanet::check
