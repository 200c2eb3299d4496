// The library: a small network learns to tell upright stripes from flat ones. docs/library.md is the manual.
#include <iostream>
#include <pragmanet/pragmanet.hpp>

int main() try {
  std::vector<std::uint8_t> images;
  std::vector<int> labels;
  for (int n = 0; n < 200; ++n) {
    const int upright = n % 2, place = n / 2 % 8;
    for (int pixel = 0; pixel < 64; ++pixel)
      images.push_back((upright ? pixel % 8 : pixel / 8) == place ? 255 : 0);
    labels.push_back(upright);
  }

  auto net = pragmanet::Net::from_yaml(R"(
    input: {channels: 1, height: 8, width: 8}
    layers:
      - {name: conv, type: conv, filters: 6, size: 3, padding: 1, activation: relu}
      - {name: dense, type: dense, outputs: 2}
      - {name: loss, type: softmax})");
  net.train(images, labels, {{"epochs", 4}, {"batch", 20}, {"lr", 0.05}}, [](const pragmanet::Step& step) {
    if (step.number % 10 == 0) std::cout << "step " << step.number << ": loss " << step.loss << '\n';
    return true;
  });
  std::cout << "accuracy " << net.evaluate(images, labels).at("accuracy") << '\n';
  std::cout << "the first is flat with probability " << net.predict({images.data(), 64})[0] << '\n';
  for (const auto& timer : net.timers())
    std::cout << timer.name << ' ' << timer.pass << ": " << timer.ms << " ms\n";
  net.save("stripes.safetensors");
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
