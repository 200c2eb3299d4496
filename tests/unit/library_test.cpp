#include <gmock/gmock.h>
#include <unistd.h>

#include <omp.h>
#include <array>
#include <limits>
#include <locale>

#include "device/device.hpp"
#include "pragmanet/pragmanet.hpp"

namespace pragmanet {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* kClassifier = R"(
input: {channels: 2, height: 3, width: 5}
classes: 10
layers:
  - {name: a, type: conv, filters: 7, size: 2, activation: relu}
  - {name: b, type: dense, outputs: classes}
  - {name: c, type: softmax}
train: {epochs: 12, batch: 5, lr: 0.05})";

constexpr const char* kLine = R"(
parameters: {features: 9}
input: {channels: $features}
layers:
  - {name: a, type: dense, outputs: 1}
  - {name: b, type: squared_error}
train: {epochs: 200, batch: 5, lr: 0.05, decay: 0})";

template <class Call>
std::string error_of(const Call& call) {
  try {
    call();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no error";
}

/// 23 images in three classes. The class is the row that is bright.
class Library : public testing::Test {
 protected:
  Library() {
    for (int n = 0; n < 23; ++n) {
      labels_.push_back(n % 3);
      for (int i = 0; i < 30; ++i) images_.push_back(i / 10 == n % 3 ? 255 : (n * 31 + i * 17) % 60);
    }
  }

  ~Library() override { std::filesystem::remove(file_); }

  std::vector<std::uint8_t> images_;
  std::vector<int> labels_;
  Net net_ = Net::from_yaml(kClassifier);
  std::filesystem::path file_ = testing::TempDir() + "library-" + std::to_string(getpid());
};

TEST_F(Library, LearnsFromArraysWithAsManyClassesAsTheyHave) {
  EXPECT_EQ(net_.train(images_, labels_).at("accuracy"), 1);
  EXPECT_THAT(net_.class_names(), ElementsAre("0", "1", "2"));
  EXPECT_THAT(net_.input_shape(), ElementsAre(3, 5, 2));
  EXPECT_THAT(net_.predict({&images_[30], 30}), ElementsAre(testing::_, testing::Gt(0.9), testing::_));
}

TEST_F(Library, TakesBytesAsFloatsOver255) {
  std::vector<float> floats(images_.begin(), images_.end());
  for (float& value : floats) value /= 255;
  EXPECT_THAT(net_.predict(floats), testing::Pointwise(testing::FloatNear(1e-6), net_.predict(images_)));
}

TEST_F(Library, PredictsAlikeAloneAndInACrowd) {
  const std::vector<float> alone = net_.predict({&images_[660], 30}), all = net_.predict(images_);
  EXPECT_THAT(std::vector(all.end() - 10, all.end()), testing::Pointwise(testing::FloatNear(1e-6), alone));
}

TEST_F(Library, ReportsEachStepAndStopsWhenTold) {
  std::vector<std::array<std::int64_t, 4>> seen;
  const double before = net_.evaluate(images_, labels_).at("loss");
  const Scores scores = net_.train(images_, labels_, {{"epochs", 3}, {"batch", 9}}, [&](const Step& step) {
    seen.push_back({step.epoch, step.number, step.count, step.samples});
    return step.number < 3;
  });
  EXPECT_EQ(seen, (decltype(seen){{0, 0, 9, 9}, {0, 1, 9, 9}, {0, 2, 9, 5}, {1, 3, 9, 9}}));
  EXPECT_LT(scores.at("loss"), before);
  EXPECT_NEAR(net_.evaluate(images_, labels_).at("loss"), scores.at("loss"), 1e-6);
}

TEST_F(Library, GoesOnFromItsWeightsAndForgetsTheOptions) {
  const double loss = net_.train(images_, labels_, {{"epochs", 1}}).at("loss");
  EXPECT_EQ(net_.train(images_, labels_, {{"lr", 0}, {"epochs", 1}}).at("loss"), loss);
  EXPECT_LT(net_.train(images_, labels_).at("loss"), loss / 2);
}

TEST_F(Library, IsUnchangedByTrainingThatFails) {
  const std::vector<float> before = net_.predict(images_);
  const auto give_up = [](const Step&) -> bool { throw std::logic_error("mine"); };
  EXPECT_THROW(net_.train(images_, labels_, {}, give_up), std::logic_error);
  EXPECT_THAT(error_of([&] { net_.train(images_, labels_, {{"lr", 1e30}}); }), HasSubstr("not finite"));
  EXPECT_EQ(net_.predict(images_), before);
}

TEST_F(Library, LoadsWhatItSaved) {
  net_.train(images_, labels_, {{"epochs", 1}});
  net_.save(file_);
  EXPECT_EQ(Net::from_weights(file_).predict(images_), net_.predict(images_));
}

TEST_F(Library, TimesEachLayerAndNamesItsBackEnd) {
  Net net = Net::from_yaml(kClassifier, {{"backend", "loops"}, {"fuse", false}, {"devices", 2}});
  EXPECT_TRUE(net.timers().empty());
  net.train(images_, labels_, {{"epochs", 1}});
  EXPECT_THAT(net.timers(), testing::Contains(testing::FieldsAre("a", "forward", "loops", testing::Gt(0))));
  EXPECT_THAT(net.timers(), testing::Contains(testing::Field(&Timing::pass, "reduce")));
}

TEST_F(Library, FitsTargetsWithAsManyFeaturesAsTheyHave) {
  const std::vector<float> x{0, 0, 1, 0, 0, 1, 1, 1, -1, 1}, y{1, 3, 0, 2, -2};
  Net net = Net::from_yaml(kLine);
  EXPECT_LT(net.train(x, y).at("mae"), 1e-3);
  EXPECT_THAT(net.predict(std::array{2.0F, 1.0F}), ElementsAre(testing::FloatNear(4, 1e-2)));
  EXPECT_TRUE(net.class_names().empty());
}

TEST_F(Library, ReconstructsWithoutAnswers) {
  Net net = Net::from_model("candle-autoencoder", {{"set", "features=30"}, {"set", "narrow=20"}});
  const double before = net.evaluate(images_, {}).at("loss");
  EXPECT_LT(net.train(images_, {}).at("loss"), before);
}

TEST_F(Library, NamesWhatIsWrongWithAnArray) {
  const auto scoring = [&](Array x, Array y) { return error_of([&] { net_.evaluate(x, y); }); };
  EXPECT_THAT(scoring({images_.data(), 31}, labels_), HasSubstr("31 numbers"));
  EXPECT_THAT(scoring({}, {}), HasSubstr("0 numbers"));
  EXPECT_THAT(scoring(images_, {labels_.data(), 22}), HasSubstr("23 answers, not 22"));
  EXPECT_THAT(scoring({images_.data(), 30}, std::array{10}), HasSubstr("the label 10"));
  EXPECT_THAT(scoring({images_.data(), 30}, std::array{0.5F}), HasSubstr("the label 0.5"));
  std::vector<float> damaged(60);
  damaged[47] = std::numeric_limits<float>::quiet_NaN();
  EXPECT_THAT(scoring(damaged, std::array{0, 1}), HasSubstr("sample 1 has the value nan"));
}

TEST_F(Library, NamesWhatIsWrongWithAnOption) {
  const auto training = [&](const Option& option) {
    return error_of([&] { net_.train(images_, labels_, {option}); });
  };
  EXPECT_THAT(training({"lr", -1}), HasSubstr("'lr' must be a number of at least 0"));
  EXPECT_THAT(training({"freeze", "*"}), HasSubstr("nothing to train"));
  EXPECT_THAT(training({"schedule", "step"}), HasSubstr("needs 'milestones'"));
  EXPECT_THAT(training({"lr", ""}), HasSubstr("'lr' is empty"));
  EXPECT_THAT(training({"help", true}), HasSubstr("no option 'help'"));
  EXPECT_THAT(training({"backend", "loops"}), HasSubstr("no option 'backend'"));
}

TEST_F(Library, GivesNoticesToItsListenerAndPrintsNothing) {
  std::vector<std::string> heard;
  testing::internal::CaptureStderr();
  Net::from_yaml(kLine);
  on_notice([&](const std::string& line) { heard.push_back(line); });
  Net::from_yaml(kLine);
  on_notice({});
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
  EXPECT_THAT(heard, ElementsAre(HasSubstr("running on the host")));
}

TEST_F(Library, ReadsAndWritesNumbersWhateverTheProgramsLocale) {
  struct German : std::numpunct<char> {
    char do_decimal_point() const override { return ','; }
    char do_thousands_sep() const override { return '.'; }
    std::string do_grouping() const override { return "\3"; }
  };
  const std::filesystem::path file = testing::TempDir() + std::to_string(getpid()) + "-german.safetensors";
  const std::vector<float> sample(30, 0.5);
  const std::vector<float> expected = Net::from_yaml(kClassifier, {{"set", "classes=1200"}}).predict(sample);

  const std::locale earlier = std::locale::global({std::locale::classic(), new German});
  std::vector<float> found;
  EXPECT_NO_THROW({
    Net::from_yaml(kClassifier, {{"set", "classes=1200"}}).save(file);
    found = Net::from_weights(file).predict(sample);
  });
  std::locale::global(earlier);
  std::filesystem::remove(file);
  EXPECT_EQ(found, expected);
}

TEST_F(Library, KeepsItsThreadsWhenTheProgramChangesOpenMPs) {
  const int own = host_threads(), theirs = omp_get_max_threads();
  omp_set_num_threads(own + 61);
  EXPECT_EQ(host_threads(), own);
  omp_set_num_threads(theirs);
}

}  // namespace
}  // namespace pragmanet
