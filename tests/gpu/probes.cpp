// Questions about a GPU and its libraries that documentation leaves open, for scripts/gpu_check.sh.
// `gpu-probes NAME` prints one answer, and fails only if it can't get one.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "backend/cudnn/backend.hpp"
#include "backend/cudnn/products/graph.hpp"
#include "backend/step.hpp"
#include "check/chain.hpp"
#include "core/error.hpp"
#include "device/memory.hpp"
#include "device/stopwatch.hpp"

namespace pragmanet::cudnn {
namespace {

using Floats = std::vector<float>;

Floats read(const Library& library, const Buffer& buffer, Index count) {
  library.wait();
  return download(library.device(), buffer.data<float>(), count);
}

void launch(const Library& library) {
  constexpr int kLaunches = 2000;
  const Buffer one(library.device(), sizeof(float));
  std::vector<double> times(kLaunches);
  for (double& time : times) {
    const Stopwatch watch;
    fill_zeros(library.device().id, one.data<float>(), 1);
    time = 1000 * watch.elapsed();
  }
  std::ranges::sort(times);
  fmt::print("a region that writes one number takes {:.1f} us (median; least {:.1f})\n", times[kLaunches / 2],
             times[0]);
}

/// A filter as large as the volume makes each pass a plain sum.
void volumes(const Library& library) {
  const std::array<int, 5> whole{1, 3, 2, 4, 5}, one{1, 1, 1, 1, 1};
  const std::array<int, 3> zeros{}, ones{1, 1, 1};
  constexpr Index kSize = 120;
  const auto x = describe(1, {}), y = describe(1, {});
  CHECKED(cudnnSetTensorNdDescriptorEx, x.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 5, whole.data());
  CHECKED(cudnnSetTensorNdDescriptorEx, y.get(), CUDNN_TENSOR_NHWC, CUDNN_DATA_FLOAT, 5, one.data());
  cudnnFilterDescriptor_t w = nullptr;
  CHECKED(cudnnCreateFilterDescriptor, &w);
  CHECKED(cudnnSetFilterNdDescriptor, w, CUDNN_DATA_FLOAT, CUDNN_TENSOR_NHWC, 5, whole.data());
  cudnnConvolutionDescriptor_t conv = nullptr;
  CHECKED(cudnnCreateConvolutionDescriptor, &conv);
  CHECKED(cudnnSetConvolutionNdDescriptor, conv, 3, zeros.data(), ones.data(), ones.data(),
          CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT);
  CHECKED(cudnnSetConvolutionMathType, conv, CUDNN_FMA_MATH);

  Floats counting(kSize);
  std::iota(counting.begin(), counting.end(), 1.0F);
  const Device& device = library.device();
  constexpr Index kWorkspace = 16 << 20;
  const Buffer values = upload(device, counting), unit = upload(device, Floats{1});
  const Buffer out(device, bytes_of<float>(kSize)), workspace(device, kWorkspace);
  const auto report = [&](const char* pass, cudnnStatus_t status, const Floats& expected) {
    fmt::print("NDHWC {}: {}\n", pass,
               status != CUDNN_STATUS_SUCCESS                         ? cudnnGetErrorString(status)
               : read(library, out, std::ssize(expected)) == expected ? "right"
                                                                      : "WRONG");
  };
  report("forward",
         cudnnConvolutionForward(library.cudnn(), &kOne, x.get(), values.data(), w, values.data(), conv,
                                 CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, workspace.data(),
                                 kWorkspace, &kZero, y.get(), out.data()),
         {std::inner_product(counting.begin(), counting.end(), counting.begin(), 0.0F)});
  report("weight gradient",
         cudnnConvolutionBackwardFilter(library.cudnn(), &kOne, x.get(), values.data(), y.get(), unit.data(),
                                        conv, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1, workspace.data(),
                                        kWorkspace, &kZero, w, out.data()),
         counting);
  report("data gradient",
         cudnnConvolutionBackwardData(library.cudnn(), &kOne, w, values.data(), y.get(), unit.data(), conv,
                                      CUDNN_CONVOLUTION_BWD_DATA_ALGO_1, workspace.data(), kWorkspace, &kZero,
                                      x.get(), out.data()),
         counting);
}

void variance(const Library& library) {
  const Device& device = library.device();
  const auto batch = describe(4, {}), channel = describe(1, {});
  const Buffer x = upload(device, Floats{0, 0, 6, 6}), y(device, bytes_of<float>(4));
  const Buffer one = upload(device, Floats{1}), mean = upload(device, Floats{0}),
               running = upload(device, Floats{0});
  CHECKED(cudnnBatchNormalizationForwardTraining, library.cudnn(), CUDNN_BATCHNORM_SPATIAL, &kOne, &kZero,
          batch.get(), x.data(), batch.get(), y.data(), channel.get(), one.data(), one.data(), 1, mean.data(),
          running.data(), 1e-5, nullptr, nullptr);
  fmt::print("batch norm's running variance of 4 values divides by {:.2f}\n",
             36 / read(library, running, 1)[0]);
}

std::vector<check::NamedValues> convolve(const Device& device, Activation activation, bool deterministic,
                                         bool with_nan) {
  const check::Case test{"", {Conv{{32, 9, 7}, 64, {3, 1, 1}, activation}}, 5};
  check::Inputs inputs(test, check::Numbers::reals, 1);
  if (with_nan) inputs.x.front() = std::nan("");
  const Planner planner(make_backend(device, {.deterministic = deterministic}), device);
  return check::run_chain(test, inputs, {}, planner, device, Scalar::float32);
}

void fused_relu(const Library& library) {
  const check::Values fused = convolve(library.device(), Activation::relu, false, true).front().values;
  const check::Values plain = convolve(library.device(), Activation::none, false, true).front().values;
  double difference = 0;
  for (std::size_t i = 0; i < fused.size(); ++i)
    difference = std::fmax(difference, std::abs(fused[i] - std::max(plain[i], 0.0)));
  fmt::print("fused bias and ReLU differ from plain ones by {:.1e}, and {} a NaN\n", difference,
             std::isnan(fused.front()) ? "keep" : "SWALLOW");
}

void repeats(const Library& library) {
  for (const bool deterministic : {false, true}) {
    const auto run = [&] { return convolve(library.device(), Activation::relu, deterministic, false); };
    const bool same =
        std::ranges::equal(run(), run(), {}, &check::NamedValues::values, &check::NamedValues::values);
    fmt::print("{} algorithms give {} bits twice\n", deterministic ? "deterministic" : "the fastest",
               same ? "the same" : "DIFFERENT");
  }
}

/// The back end passes over a refusal in silence. This is for pmam23's second convolution.
void graphs(const Library& plain) {
  const Conv conv{{32, 15, 15}, 64, {3, 1, 1}, Activation::relu};
  for (const Precision precision : kPrecisions) {
    const Library library(plain.device(), {precision});
    const Scalar scalar = precision == Precision::bf16 ? Scalar::bfloat16 : Scalar::float32;
    for (const auto& [name, pass, fused] :
         {std::tuple{"forward with bias and ReLU", ProductPass::forward, true},
          {"data gradient with ReLU's", ProductPass::data_gradient, true},
          {"weight gradient", ProductPass::weight_gradient, false}}) {
      std::string answer;
      try {
        answer = graph_way(library, conv, {pass, 100, scalar, fused, 0}) ? "planned" : "no engine";
      } catch (const Error& error) {
        answer = error.what();
      }
      fmt::print("graph of the {} in {}: {}\n", name, name_of(precision), answer);
    }
  }
}

/// For the output of pmam23's first convolution, at a batch of 1,000.
void bias_sums(const Library& library) {
  constexpr Index kSamples = 1000;
  const Shape image{32, 28, 28};
  const Buffer dy(library.device(), bytes_of<float>(kSamples * image.size())),
      db(library.device(), bytes_of<float>(image.channels));
  library.fill_zeros(dy.data(), bytes_of<float>(kSamples * image.size()));
  const auto batch = describe(kSamples, image), pixel = describe(1, {image.channels});
  const auto ms_of = [&](const auto& sum) {
    Stopwatch watch;
    for (int round = 0; round < 2; ++round) {  // The first warms up.
      watch.lap();
      run_queued(library.device(), sum);
      library.wait();
    }
    return watch.elapsed();
  };
  library.wait();
  fmt::print("a bias gradient takes {:.3f} ms as the back end sums it, and {:.3f} ms as cuDNN does\n",
             ms_of([&] {
               library.bias_gradient(kSamples * image.pixels(), image.channels, {dy.data()}, db.data<float>(),
                                     false);
             }),
             ms_of([&] {
               CHECKED(cudnnConvolutionBackwardBias, library.cudnn(), &kOne, batch.get(), dy.data(), &kZero,
                       pixel.get(), db.data());
             }));
}

}  // namespace
}  // namespace pragmanet::cudnn

int main(int argc, char** argv) {
  using namespace pragmanet;
  using namespace pragmanet::cudnn;
  try {
    const std::map<std::string, void (*)(const Library&)> probes{
        {"launch", launch},   {"volumes", volumes}, {"variance", variance}, {"fused-relu", fused_relu},
        {"repeats", repeats}, {"bias", bias_sums},  {"graphs", graphs}};
    if (argc != 2 || !probes.contains(argv[1]))
      throw Error("name one of: launch, volumes, variance, fused-relu, repeats, bias, graphs");
    probes.at(argv[1])(Library(choose_devices(Placement::gpu, 1).front(), {}));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
