// x is [N][I], w is [O][I] and y is [N][O]. cuBLAS is column-major, and so sees each of them transposed.
#include <cublasLt.h>

#include "backend/cudnn/products/product.hpp"

namespace pragmanet::cudnn {
namespace {

/// c [m, n] = a [m, k] * b [k, n], with no gaps in any of them.
struct Gemm {
  cublasOperation_t a_form, b_form;
  Index m, n, k;
  const void* Operands::* a;
  const void* Operands::* b;

  Index a_rows() const { return a_form == CUBLAS_OP_N ? m : k; }
  Index b_rows() const { return b_form == CUBLAS_OP_N ? k : n; }
};

/// cublasGemmEx has an overload for old programs, which takes the kind of arithmetic as a data type.
using GemmEx = cublasStatus_t(cublasHandle_t, cublasOperation_t, cublasOperation_t, int, int, int,
                              const void*, const void*, cudaDataType, int, const void*, cudaDataType, int,
                              const void*, void*, cudaDataType, int, cublasComputeType_t, cublasGemmAlgo_t);

/// A product as cuBLASLt has it.
struct Matmul {
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, T value) const {
    CHECKED(cublasLtMatmulDescSetAttribute, operation.get(), name, static_cast<const void*>(&value),
            sizeof(T));
  }

  static cublasStatus_t run(cublasLtHandle_t handle, cudaStream_t stream, const Matmul* matmul, const void* a,
                            const void* b, const void* bias, void* c, void* workspace) {
    if (bias) matmul->set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    return cublasLtMatmul(handle, matmul->operation.get(), &kOne, a, matmul->a.get(), b, matmul->b.get(),
                          &kZero, c, matmul->c.get(), c, matmul->c.get(), &matmul->choice.algo, workspace,
                          matmul->choice.workspaceSize, stream);
  }

  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> a, b, c;
  cublasLtMatmulHeuristicResult_t choice;
};

Owned<cublasLtMatrixLayout_t> layout_of(cudaDataType type, Index rows, Index elements) {
  cublasLtMatrixLayout_t layout = nullptr;
  CHECKED(cublasLtMatrixLayoutCreate, &layout, type, rows, elements / rows, rows);
  return {layout, cublasLtMatrixLayoutDestroy};
}

class DenseKernel final : public ProductKernel {
 public:
  DenseKernel(const Library& library, const Dense& op, const Request& request)
      : ProductKernel(library, {{op.input.size()}, op.outputs, {}, op.activation, op.bias}, request,
                      Scalar::float32),
        type_(request.scalar == Scalar::bfloat16 ? CUDA_R_16BF : CUDA_R_32F) {}

 private:
  static constexpr int kRanks = 4;

  Shortcut multiply(ProductPass pass, const Operands& t) override {
    const Gemm gemm = gemm_of(pass, t.samples);
    enqueue("cublasGemmEx", static_cast<GemmEx*>(cublasGemmEx), library_.cublas(), gemm.a_form, gemm.b_form,
            gemm.m, gemm.n, gemm.k, &kOne, t.*gemm.a, type_, gemm.a_rows(), t.*gemm.b, type_, gemm.b_rows(),
            keep_if(t.add), t.result, result_type(pass), gemm.m, arithmetic(), CUBLAS_GEMM_DEFAULT);
    return Shortcut::none;
  }

  /// The first few algorithms of cuBLASLt's heuristics, with the bias and ReLU in their epilogue.
  std::optional<Way> make_way(ProductPass pass, Index samples, int number) override {
    if (number >= kRanks || library_.options().deterministic) return std::nullopt;
    const Gemm gemm = gemm_of(pass, samples);
    const bool fused = pass == ProductPass::forward, bias = fused && op_.bias,
               relu = fused && op_.activation == Activation::relu;
    cublasLtMatmulDesc_t operation = nullptr;
    CHECKED(cublasLtMatmulDescCreate, &operation, arithmetic(), CUDA_R_32F);
    const auto matmul =
        std::make_shared<Matmul>(Matmul{{operation, cublasLtMatmulDescDestroy},
                                        layout_of(type_, gemm.a_rows(), gemm.m * gemm.k),
                                        layout_of(type_, gemm.b_rows(), gemm.k * gemm.n),
                                        layout_of(result_type(pass), gemm.m, gemm.m * gemm.n)});
    matmul->set(CUBLASLT_MATMUL_DESC_TRANSA, gemm.a_form);
    matmul->set(CUBLASLT_MATMUL_DESC_TRANSB, gemm.b_form);
    matmul->set(CUBLASLT_MATMUL_DESC_EPILOGUE,
                bias ? (relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS)
                     : (relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT));
    const std::vector<cublasLtMatmulHeuristicResult_t> choices = heuristics(*matmul);
    if (number >= std::ssize(choices) || choices[number].state != CUBLAS_STATUS_SUCCESS) return std::nullopt;
    matmul->choice = choices[number];
    const auto run = [=, this](const Operands& t) {
      enqueue("cublasLtMatmul", Matmul::run, handle(), library_.stream(), matmul.get(), t.*gemm.a, t.*gemm.b,
              bias ? t.b : nullptr, t.result, t.workspace);
    };
    return Way{run, static_cast<Index>(matmul->choice.workspaceSize), fused};
  }

  std::vector<cublasLtMatmulHeuristicResult_t> heuristics(const Matmul& matmul) const {
    cublasLtMatmulPreference_t preference = nullptr;
    CHECKED(cublasLtMatmulPreferenceCreate, &preference);
    const Owned<cublasLtMatmulPreference_t> owned(preference, cublasLtMatmulPreferenceDestroy);
    CHECKED(cublasLtMatmulPreferenceSetAttribute, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
            &kBlasWorkspace, sizeof kBlasWorkspace);
    std::vector<cublasLtMatmulHeuristicResult_t> choices(kRanks);
    int count = 0;
    CHECKED(cublasLtMatmulAlgoGetHeuristic, handle(), matmul.operation.get(), matmul.a.get(), matmul.b.get(),
            matmul.c.get(), matmul.c.get(), preference, kRanks, choices.data(), &count);
    choices.resize(count);
    return choices;
  }

  Gemm gemm_of(ProductPass pass, Index samples) const {
    const Index inputs = op_.input.channels, outputs = op_.filters;
    if (pass == ProductPass::forward)
      return {CUBLAS_OP_T, CUBLAS_OP_N, outputs, samples, inputs, &Operands::w, &Operands::x};
    if (pass == ProductPass::data_gradient)
      return {CUBLAS_OP_N, CUBLAS_OP_N, inputs, samples, outputs, &Operands::w, &Operands::dy};
    return {CUBLAS_OP_N, CUBLAS_OP_T, inputs, outputs, samples, &Operands::x, &Operands::dy};
  }

  /// A cuBLAS handle is one of cuBLASLt's too.
  cublasLtHandle_t handle() const { return reinterpret_cast<cublasLtHandle_t>(library_.cublas()); }

  cudaDataType result_type(ProductPass pass) const {
    return pass == ProductPass::weight_gradient ? CUDA_R_32F : type_;
  }

  cublasComputeType_t arithmetic() const {
    constexpr std::array kForFloats{CUBLAS_COMPUTE_32F, CUBLAS_COMPUTE_32F_FAST_TF32,
                                    CUBLAS_COMPUTE_32F_FAST_16BF};
    return type_ == CUDA_R_16BF ? CUBLAS_COMPUTE_32F
                                : kForFloats.at(static_cast<std::size_t>(library_.options().precision));
  }

  cudaDataType type_;
};

}  // namespace

std::unique_ptr<Kernel> plan_kernel(const Library& library, const Dense& op, const Request& request) {
  auto kernel = std::make_unique<DenseKernel>(library, op, request);
  kernel->choose_ways();
  return kernel;
}

}  // namespace pragmanet::cudnn
