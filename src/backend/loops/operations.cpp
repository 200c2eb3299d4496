// Compiles every operation's loops for the devices.
#include "backend/loops/backend.hpp"

namespace pragmanet::loops {

template decltype(plan_operation<float>) plan_operation<float>;
template decltype(activation_forward<float>) activation_forward<float>;
template decltype(activation_backward<float>) activation_backward<float>;
template decltype(bias_gradient<float>) bias_gradient<float>;
template decltype(scale<float>) scale<float>;
template decltype(repeat_row<float>) repeat_row<float>;
template decltype(softmax_backward<float>) softmax_backward<float>;
template decltype(segmentation_backward<float>) segmentation_backward<float>;
template decltype(lstm_pack<float>) lstm_pack<float>;
template decltype(lstm_forward<float>) lstm_forward<float>;
template decltype(lstm_backward<float>) lstm_backward<float>;
template decltype(respond<float>) respond<float>;
template decltype(response_weight_gradient<float>) response_weight_gradient<float>;
template decltype(norm_guess_means<float>) norm_guess_means<float>;
template decltype(norm_sum_values<float>) norm_sum_values<float>;
template decltype(norm_statistics<float>) norm_statistics<float>;
template decltype(normalise<float>) normalise<float>;
template decltype(norm_sum_gradients<float>) norm_sum_gradients<float>;
template decltype(norm_total_gradients<float>) norm_total_gradients<float>;
template decltype(norm_weight_gradient<float>) norm_weight_gradient<float>;
template decltype(norm_data_gradient<float>) norm_data_gradient<float>;

void losses_from_logarithms(int device, Index classes, Index samples, const std::int32_t* labels, float* y,
                            float* losses) {
#pragma omp target teams distribute parallel for collapse(2) device(device) is_device_ptr(labels, y, losses)
  for (Index n = 0; n < samples; ++n) {
    for (Index c = 0; c < classes; ++c) {
      if (c == labels[n]) losses[n] = -y[n * classes + c];
      y[n * classes + c] = std::exp(y[n * classes + c]);
    }
  }
}

}  // namespace pragmanet::loops
