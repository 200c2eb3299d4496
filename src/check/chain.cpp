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
  Scalar scalar = Scalar::float32;

  Values values() const { return value->read(scalar, count); }
  Values gradients() const { return gradient->read(scalar, count); }
  void set_values(const Values& values) const { value->write(scalar, values); }
  void set_gradients(const Values& values) const { gradient->write(scalar, values); }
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

class Chain {
 public:
  Chain(const Case& test, const Inputs& inputs, const Trial& trial, const Planner& planner,
        const Device& device, Scalar scalar)
      : test_(test),
        inputs_(inputs),
        trial_(trial),
        device_(device),
        scalar_(scalar),
        slice_(test.samples + (trial.add ? kSpareSamples : 0)) {
    const Index size = inputs_of(test.chain.front()).front().shape.size();
    input_ = make_tensor(scalar, slice_ * size, test.samples * size, !test.first_layer);
    input_.set_values(inputs.x);
    if (input_.gradient && trial.add) input_.set_gradients(inputs.old_dx);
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
    for (const Tensor& output : stages_.back().outputs) results.push_back({"output", output.values()});
    if (trial_.backward) {
      stages_.back().outputs.front().set_gradients(inputs_.dy);
      for (auto stage = stages_.rbegin(); stage != stages_.rend(); ++stage) backward(*stage);
      if (input_.gradient) results.push_back({"data gradient", input_gradient()});
      for (const Tensor& other : others_) {
        if (other.gradient) results.push_back({"other data gradient", other.gradients()});
      }
      for (std::size_t i = 0; i < parameters_.size() && !trial_.frozen; ++i) {
        results.push_back({names_[i] + " gradient", parameters_[i].gradients()});
      }
    }
    for (const GuardedArray& array : arrays_) array.require_guards();
    return results;
  }

 private:
  const GuardedArray& make_bytes(Index bytes) { return arrays_.emplace_back(device_, bytes); }

  Tensor make_tensor(Scalar scalar, Index room, Index count, bool has_gradient = true) {
    const Index bytes = bytes_of(scalar, room);
    return {&make_bytes(bytes), trial_.backward && has_gradient ? &make_bytes(bytes) : nullptr, count,
            scalar};
  }

  Values input_gradient() const {
    Values dx = input_.gradients();
    if (!trial_.after_relu || stages_.front().planned.kernel->needs().masks_input_gradient) return dx;
    std::ranges::transform(inputs_.x, dx, dx.begin(),
                           [](double x, double gradient) { return x <= 0 ? 0 : gradient; });
    return dx;
  }

  void add_other_inputs() {
    const std::vector<TensorSpec> specs = inputs_of(test_.chain);
    for (std::size_t i = 0; i < inputs_.others.size(); ++i) {
      const auto& [shape, type] = specs[i + 1];
      const Tensor other = make_tensor(scalar_, slice_ * shape.size(), test_.samples * shape.size(),
                                       input_.gradient && type == TensorSpec::Type::real);
      type == TensorSpec::Type::label ? other.value->write<std::int32_t>(inputs_.others[i])
                                      : other.set_values(inputs_.others[i]);
      if (other.gradient && trial_.add) other.set_gradients(inputs_.old_others[i]);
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
        .scalar = stage.input.scalar,
        .after_relu = first && trial_.after_relu};
    const auto write_of = [&](const Tensor& other) {
      return !other.gradient ? Write::skip : trial_.add ? Write::add : Write::overwrite;
    };
    std::vector<Scalar> given{stage.input.scalar};
    for (const Tensor& other : std::span(others_).first(inputs_of(run.front()).size() - 1)) {
      stage.request.other_gradients.push_back(write_of(other));
      given.push_back(other.scalar);
    }
    if (inputs_of(run).size() > given.size()) stage.request.joined_gradient = write_of(others_.front());
    stage.planned = planner.plan(run, stage.request, given);
    const Kernel::Needs needs = stage.planned.kernel->needs();
    const auto others = std::span(others_).first(inputs_of(run.first(needs.operations)).size() - 1);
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
      stage.outputs.push_back(
          make_tensor(stage.planned.scalar, slice_ * spec.shape.size(), test_.samples * spec.shape.size()));
      call.outputs.push_back(stage.outputs.back().operand());
    }
    for (const Operation& operation : run.first(needs.operations)) {
      for (const ParameterSpec& spec : parameters_of(operation)) {
        const Tensor parameter = make_tensor(widened(scalar_), spec.size(), spec.size());
        parameter.set_values(inputs_.parameters[parameters_.size()]);
        if (trial_.backward && trial_.add) parameter.set_gradients(inputs_.old_gradients[parameters_.size()]);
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
    const Values input = stage.input.values();
    stage.workspace->poison();
    if (!kernel.needs().backward_reads_inputs) stage.input.value->poison();
    if (!kernel.needs().backward_reads_outputs) stage.outputs.front().value->poison();
    run_to_completion(*stage.planned.backend, device_, [&] {
      kernel.begin_backward(stage.call);
      if (stage.request.weight_gradient) kernel.weight_gradient(stage.call);
      if (stage.request.input_gradient != Write::skip) kernel.data_gradient(stage.call);
    });
    stage.input.set_values(input);
  }

  const Case& test_;
  const Inputs& inputs_;
  Trial trial_;
  const Device& device_;
  Scalar scalar_;
  Index slice_;
  std::deque<GuardedArray> arrays_;
  Tensor input_;
  std::vector<Tensor> others_, parameters_;
  std::vector<std::string> names_;
  std::vector<Stage> stages_;
};

}  // namespace

Inputs::Inputs(const Case& test, Numbers numbers, std::uint64_t seed, Scalar scalar) {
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
  if (const auto* op = std::get_if<Broadcast>(&test.chain.front());
      op && op->kind == Broadcast::Kind::power) {
    for (double& base : x) base = static_cast<float>(base + 1.5);
  }
  old_dx = draw(test.samples * size);
  dy = draw(test.samples * outputs_of(test.chain.back()).front().shape.size());
  const auto whole_numbers = [&](Index count, Index bound) {
    Values values(count);
    for (Index i = 0; i < count; ++i) values[i] = Random(seed, Random::Purpose::check, -1).below(bound, i);
    return values;
  };
  if (const auto* embedding = std::get_if<Embedding>(&test.chain.front()))
    x = whole_numbers(std::ssize(x), embedding->vocabulary);
  const std::vector<TensorSpec> specs = inputs_of(test.chain);
  for (const TensorSpec& spec : std::span(specs).subspan(1)) {
    const Index count = test.samples * spec.shape.size();
    const auto* masked = std::get_if<SegmentationLoss>(&test.chain.front());
    others.push_back(masked                                 ? whole_numbers(count, masked->input.channels)
                     : spec.type == TensorSpec::Type::token ? whole_numbers(count, 2)
                     : spec.type == TensorSpec::Type::label ? whole_numbers(count, size)
                                                            : draw(count));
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
  if (scalar != Scalar::bfloat16) return;
  const auto round = [](Values& values) {
    for (double& value : values) value = Bf16(static_cast<float>(value));
  };
  for (Values* values : {&x, &dy, &old_dx}) round(*values);
  std::ranges::for_each(others, round);
  std::ranges::for_each(old_others, round);
}

std::vector<NamedValues> run_chain(const Case& test, const Inputs& inputs, const Trial& trial,
                                   const Planner& planner, const Device& device, Scalar scalar) {
  return Chain(test, inputs, trial, planner, device, scalar).run();
}

}  // namespace pragmanet::check
