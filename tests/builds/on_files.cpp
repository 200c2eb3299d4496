// A user's program, with OpenMP of its own: on_files MODEL FOLDER PICTURE
#include <omp.h>

#include <iostream>
#include <pragmanet/pragmanet.hpp>

int main(int, char** arguments) try {
  int threads = 0;
#pragma omp parallel num_threads(3) reduction(+ : threads)
  threads += omp_get_num_threads();

  auto net = pragmanet::Net::from_model(arguments[1]);
  const pragmanet::Scores scores =
      net.train(arguments[2], {{"epochs", 2}, {"lr", 0.02}, {"no-shuffle", true}});
  net.save("model.safetensors");
  std::cout << threads << ' ' << scores.at("loss") << ' ' << net.evaluate(arguments[2]).at("loss") << ' '
            << net.predict_pictures({arguments[3]}).back() << '\n';
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
}
