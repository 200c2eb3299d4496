#include "run/predictor.hpp"

namespace pragmanet::run {

Evaluation Predictor::evaluate(const Samples& samples, bool keep_outputs) {
  require_known_input(trained_.model, samples);
  if (samples.count > planned_for_) {
    planned_for_ = 0;
    replicas_
        .emplace(trained_.model, execution_,
                 Workload{.inference = std::min(samples.count, batch_.value_or(samples.count)),
                          .data_bytes = samples.resident_bytes()})
        .set_weights(trained_.weights);
    planned_for_ = samples.count;
  }
  return pragmanet::evaluate(replicas_.value(), samples, keep_outputs);
}

Evaluation Predictor::predict(Samples samples) {
  prepare_for_prediction(samples, data_request({}, trained_.model));
  give_blank_truth(samples, trained_.model);
  return evaluate(samples, true);
}

Evaluation Predictor::predict(std::vector<LabelledFile>& files, const Settings& settings) {
  const DataRequest request = data_request(settings, trained_.model);
  ImageLoader loader(request, files.front().path.string());
  Samples images = loader.load(files, stays_in_memory(1.0 * files.size() * request.picture.size(), request));
  loader.report();
  return predict(std::move(images));
}

}  // namespace pragmanet::run
