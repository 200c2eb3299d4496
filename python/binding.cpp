// The library behind one C function, which the Python package calls through ctypes. So one build serves every
// version of Python, and no call holds its lock. A request and its reply are JSON, in which arrays are
// addresses.
#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "pragmanet/pragmanet.hpp"

namespace {

using namespace pragmanet;
using Json = nlohmann::ordered_json;

/// Told of a step, an epoch or a notice. Returns whether to go on.
using Listener = int (*)(const char* event);

struct Request {
  template <class T>
  static T* pointer(const Json& address) {
    return reinterpret_cast<T*>(address.get<std::uintptr_t>());  // NOLINT(performance-no-int-to-ptr)
  }

  template <class T>
  T* address(const char* key) const {
    return pointer<T>(json.at(key));
  }

  template <class T>
  std::vector<T*> addresses(const char* key) const {
    std::vector<T*> all;
    for (const Json& each : json.at(key)) all.push_back(pointer<T>(each));
    return all;
  }

  /// A path comes as a list of bytes, since it need not be UTF-8.
  static std::string path_in(const Json& list) {
    const std::vector<std::uint8_t> bytes = list;
    return {bytes.begin(), bytes.end()};
  }

  Net& net() const { return *address<Net>("net"); }
  std::string path() const { return path_in(json.at("path")); }

  Array array(const char* key) const {
    if (!json.contains(key)) return {};
    const Json& array = json[key];
    const std::size_t size = array.at("size");
    if (array.at("type") == "uint8") return {pointer<std::uint8_t>(array.at("address")), size};
    return {pointer<float>(array.at("address")), size};
  }

  Options options() const {
    Options all;
    for (const Json& pair : json.at("options")) all.emplace_back(pair.at(0), pair.at(1).get<std::string>());
    return all;
  }

  /// Into the array "out", which must fit.
  Json hand_over(const std::vector<float>& values) const {
    if (values.size() != array("out").size) throw std::length_error("the result does not fit its array");
    std::ranges::copy(values, pointer<float>(json.at("out").at("address")));
    return {};
  }

  Json json;
};

Listener listener = nullptr;

std::string text_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

template <class T>
Json handle_of(T object) {
  return reinterpret_cast<std::uintptr_t>(new T(std::move(object)));
}

Callbacks callbacks() {
  return {[](const Step& step) {
            const Json row{{"epoch", step.epoch}, {"step", step.number}, {"samples", step.samples},
                           {"loss", step.loss},   {"lr", step.rate},     {"ms", step.ms}};
            return listener(text_of({{"step", row}, {"steps", step.count}}).c_str()) != 0;
          },
          [](const Epoch& epoch) {
            Json row{{"epoch", epoch.number}, {"loss", epoch.loss}, {"ms", epoch.ms}};
            for (const auto& [name, value] : epoch.scores) row["val_" + name] = value;
            listener(text_of({{"epoch", row}}).c_str());
          }};
}

Json description_of(const Net& net) {
  constexpr std::array kKinds{"trained", "statistic", "constant"};
  Json all = net.facts();
  all.update({{"input_shape", net.input_shape()},
              {"output_shape", net.output_shape()},
              {"classes", net.class_names()},
              {"tensors", Json::array()},
              {"timers", Json::array()}});
  for (const auto& [name, layer, shape, kind] : net.tensors())
    all["tensors"].push_back({{"name", name},
                              {"layer", layer},
                              {"shape", shape},
                              {"kind", kKinds.at(static_cast<std::size_t>(kind))}});
  for (const auto& [name, pass, backend, ms] : net.timers())
    all["timers"].push_back({{"layer", name}, {"pass", pass}, {"backend", backend}, {"ms", ms}});
  return all;
}

/// The calls that return nothing.
void perform(const std::string& call, const Request& in) {
  const Json& json = in.json;
  if (call == "free_net") return delete &in.net();
  if (call == "free_passes") return delete in.address<Passes>("passes");
  if (call == "save") return in.net().save(in.path());
  if (call == "export") return in.net().export_onnx(in.path());
  if (call == "fit" && json.contains("path")) return in.net().fit(in.path(), in.options(), callbacks());
  if (call == "fit")
    return in.net().fit({in.array("x"), in.array("y")}, {in.array("val_x"), in.array("val_y")}, in.options(),
                        callbacks());
  if (call == "apply_gradients") return in.net().apply_gradients(in.options());
  if (call == "set_weights") return in.net().set_weights(json.at("tensor"), in.array("values"));
  if (call == "set_gradients") return in.net().set_gradients(json.at("tensor"), in.array("values"));
  Passes& passes = *in.address<Passes>("passes");
  if (call == "forward")
    return passes.forward(in.addresses<const float>("tensors"), in.address<float>("x"), json.at("samples"),
                          json.at("seed"), in.address<float>("y"));
  passes.backward(in.address<float>("dy"), in.addresses<float>("gradients"), in.address<float>("dx"));
}

Json answer(const std::string& call, const Request& in) {
  const Json& json = in.json;
  if (call == "version") return kVersion;
  if (call == "from_model") return handle_of(Net::from_model(in.path(), in.options()));
  if (call == "from_weights") return handle_of(Net::from_weights(in.path(), in.options()));
  if (call == "passes") return handle_of(Passes(in.net(), json.at("samples"), json.at("mode"), in.options()));
  if (call == "describe") return description_of(in.net());
  if (call == "evaluate")
    return json.contains("path") ? in.net().evaluate(in.path(), in.options())
                                 : in.net().evaluate(in.array("x"), in.array("y"));
  if (call == "predict") return in.hand_over(in.net().predict(in.array("x")));
  if (call == "predict_pictures") {
    std::vector<std::filesystem::path> files;
    for (const Json& file : json.at("paths")) files.emplace_back(Request::path_in(file));
    return in.hand_over(in.net().predict_pictures(files));
  }
  if (call == "step") return in.net().step(in.array("x"), in.array("y"), in.options());
  if (call == "compute_gradients")
    return in.net().compute_gradients(in.array("x"), in.array("y"), in.options());
  if (call == "rate_at") return in.net().rate_at(json.at("step"), json.at("steps"), in.options());
  if (call == "weights") return in.hand_over(in.net().weights(json.at("tensor")));
  if (call == "gradients") return in.hand_over(in.net().gradients(json.at("tensor")));
  perform(call, in);
  return {};
}

}  // namespace

extern "C" void pragmanet_listen(Listener given) {
  listener = given;
  on_notice([](const std::string& line) { listener(text_of({{"notice", line}}).c_str()); });
}

/// The reply lasts until this thread's next call.
extern "C" const char* pragmanet_call(const char* call, const char* request) {
  thread_local std::string reply;
  try {
    reply = text_of({{"result", answer(call, {Json::parse(request)})}});
  } catch (const std::bad_alloc&) {
    reply = R"({"error": "memory ran out", "memory": true})";
  } catch (const std::exception& error) {
    reply = text_of({{"error", error.what()}});
  }
  return reply.c_str();
}
