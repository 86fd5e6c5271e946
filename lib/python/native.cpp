// The C++ library as the module opfit._native. The package beside this file is what users call.
#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>

#include "opfit/opfit.hpp"

namespace {

namespace nb = nanobind;
using namespace opfit::api;
using Buffer = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Lets other threads run, and looks for Ctrl-C now and then.
class Unlocked {
 public:
  Unlocked() {
    using Clock = std::chrono::steady_clock;
    set_interrupt_check([last = Clock::now()]() mutable {
      if (Clock::now() - last < std::chrono::milliseconds(50)) return;
      const nb::gil_scoped_acquire locked;
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      last = Clock::now();
    });
  }
  Unlocked(const Unlocked&) = delete;
  ~Unlocked() { set_interrupt_check(nullptr); }

 private:
  nb::gil_scoped_release released_;
};

std::vector<std::byte> copy_of(const Buffer& buffer) {
  const auto* first = reinterpret_cast<const std::byte*>(buffer.data());
  return {first, first + buffer.size()};
}

// Names come from users' files and need not be UTF-8.
template <class Range>
nb::bytes as_bytes(const Range& data) {
  return nb::bytes(data.data(), data.size());
}

void bind_values(nb::module_& m) {
  nb::class_<Tensor>(m, "Tensor")
      .def("__init__",
           [](Tensor* self, std::string name, std::string type, std::vector<int64_t> shape, const Buffer& data) {
             new (self) Tensor{std::move(name), std::move(type), std::move(shape), copy_of(data)};
           })
      .def_ro("type", &Tensor::type)
      .def_ro("shape", &Tensor::shape)
      .def_prop_ro("data", [](const Tensor& tensor) { return as_bytes(tensor.data); });
  nb::class_<Source>(m, "Source")
      .def(
          "__init__",
          [](Source* self, const nb::bytes& path, const std::optional<Buffer>& contents) {
            new (self) Source{{path.c_str(), path.size()}, contents ? std::optional(copy_of(*contents)) : std::nullopt};
          },
          nb::arg("path"), nb::arg("contents").none());
  nb::class_<Report>(m, "Report")
      .def_ro("status", &Report::status)
      .def_ro("text", &Report::text)
      .def_ro("json", &Report::json)
      .def_prop_ro("model", [](const Report& report) { return as_bytes(report.model); });
  nb::class_<Port>(m, "Port")
      .def_prop_ro("name", [](const Port& port) { return as_bytes(port.name); })
      .def_prop_ro("alias", [](const Port& port) { return as_bytes(port.alias); })
      .def_ro("type", &Port::type)
      .def_ro("shape", &Port::shape)
      .def_ro("scale", &Port::scale)
      .def_ro("zero_point", &Port::zero_point);
}

// The attributes have the names of the flags.
void bind_options(nb::module_& m) {
  nb::class_<RunOptions>(m, "RunOptions")
      .def(nb::init<>())
      .def_rw("threads", &RunOptions::threads)
      .def_rw("isa", &RunOptions::isa)
      .def_rw("rounding", &RunOptions::rounding)
      .def_rw("memory_limit", &RunOptions::memory_limit)
      .def_rw("loop_limit", &RunOptions::loop_limit)
      .def_rw("work_limit", &RunOptions::work_limit);
  nb::class_<ConvertOptions>(m, "ConvertOptions")
      .def(nb::init<>())
      .def_rw("target", &ConvertOptions::target)
      .def_rw("exact", &ConvertOptions::exact)
      .def_rw("io_int32", &ConvertOptions::io_int32)
      .def_rw("input_shape", &ConvertOptions::input_shapes)
      .def_rw("keep_custom", &ConvertOptions::keep_custom)
      .def_rw("optimize", &ConvertOptions::optimize)
      .def_rw("from_", &ConvertOptions::from)
      .def_rw("until", &ConvertOptions::until)
      .def_rw("quantize", &ConvertOptions::quantize)
      .def_rw("calibration", &ConvertOptions::calibration)
      .def_rw("samples", &ConvertOptions::calibration_samples)
      .def_rw("mean", &ConvertOptions::mean)
      .def_rw("std", &ConvertOptions::stddev)
      .def_rw("min_snr", &ConvertOptions::min_snr)
      .def_rw("input_type", &ConvertOptions::input_type)
      .def_rw("output_type", &ConvertOptions::output_type)
      .def_rw("runtime_version", &ConvertOptions::runtime_version)
      .def_rw("run", &ConvertOptions::run)
      .def_rw("to", &ConvertOptions::to)
      .def_rw("strict", &ConvertOptions::strict)
      .def_rw("verify", &ConvertOptions::verify)
      .def_rw("input", &ConvertOptions::input)
      .def_rw("tolerance", &ConvertOptions::tolerance)
      .def_rw("steps", &ConvertOptions::steps)
      .def_rw("opset", &ConvertOptions::opset)
      .def_rw("channels_first", &ConvertOptions::channels_first)
      .def_rw("channels_last", &ConvertOptions::channels_last)
      .def_rw("max_arena", &ConvertOptions::max_arena)
      .def_rw("max_flash", &ConvertOptions::max_flash)
      .def_rw("strip", &ConvertOptions::strip)
      .def_rw("min_agreement", &ConvertOptions::min_agreement)
      .def_rw("precision", &ConvertOptions::precision)
      .def_rw("per_tensor", &ConvertOptions::per_tensor)
      .def_rw("feedback", &ConvertOptions::feedback)
      .def_rw("truth", &ConvertOptions::truth)
      .def_rw("photo_fit", &ConvertOptions::photo_fit)
      .def_rw("bgr", &ConvertOptions::bgr)
      .def_rw("expected", &ConvertOptions::expected)
      .def_rw("expected_outputs", &ConvertOptions::expected_outputs)
      .def_rw("generated_inputs", &ConvertOptions::generated_inputs)
      .def_rw("signature", &ConvertOptions::signature)
      .def_rw("state", &ConvertOptions::state)
      .def_rw("metadata", &ConvertOptions::metadata)
      .def_rw("labels", &ConvertOptions::labels)
      .def_rw("fold_preprocessing", &ConvertOptions::fold_preprocessing)
      .def_rw("rename_output", &ConvertOptions::rename_output)
      .def_rw("output_order", &ConvertOptions::output_order)
      .def_rw("only", &ConvertOptions::only);
  nb::class_<VerifyOptions>(m, "VerifyOptions")
      .def(nb::init<>())
      .def_rw("std", &VerifyOptions::stddev)
      .def_rw("input", &VerifyOptions::input)
      .def_rw("samples", &VerifyOptions::samples)
      .def_rw("mean", &VerifyOptions::mean)
      .def_rw("photo_fit", &VerifyOptions::photo_fit)
      .def_rw("bgr", &VerifyOptions::bgr)
      .def_rw("run", &VerifyOptions::run)
      .def_rw("signature", &VerifyOptions::signature)
      .def_rw("tolerance", &VerifyOptions::tolerance)
      .def_rw("steps", &VerifyOptions::steps)
      .def_rw("min_snr", &VerifyOptions::min_snr)
      .def_rw("exact", &VerifyOptions::exact)
      .def_rw("by_position", &VerifyOptions::by_position)
      .def_rw("fused", &VerifyOptions::fused);
  nb::class_<CompareOptions>(m, "CompareOptions")
      .def(nb::init<>())
      .def_rw("input", &CompareOptions::input)
      .def_rw("samples", &CompareOptions::samples)
      .def_rw("mean", &CompareOptions::mean)
      .def_rw("std", &CompareOptions::stddev)
      .def_rw("run", &CompareOptions::run)
      .def_rw("truth", &CompareOptions::truth)
      .def_rw("photo_fit", &CompareOptions::photo_fit)
      .def_rw("bgr", &CompareOptions::bgr)
      .def_rw("second_rounding", &CompareOptions::second_rounding)
      .def_rw("signature", &CompareOptions::signature);
}

}  // namespace

NB_MODULE(_native, m) {  // NOLINT: the macro's own names
  const nb::exception<Error> error(m, "Error");
  const nb::exception<UsageError> usage_error(m, "UsageError", nb::make_tuple(error, nb::handle(PyExc_ValueError)));
  bind_values(m);
  bind_options(m);
  const nb::call_guard<Unlocked> unlocked;
  m.def(
      "convert",
      [](const Source& source, const std::optional<nb::bytes>& destination, const ConvertOptions& options) {
        const auto path =
            destination ? std::optional(std::string(destination->c_str(), destination->size())) : std::nullopt;
        const Unlocked during_call;
        return convert(source, path, options);
      },
      nb::arg("source"), nb::arg("destination").none(), nb::arg("options"));
  m.def("is_onnx", &is_onnx);
  m.def("check", &check, unlocked);
  m.def("verify", &verify, unlocked);
  m.def("compare", &compare, unlocked);
  m.def("inspect", &inspect, unlocked);
  nb::class_<Model>(m, "Model")
      .def_static("open", &Model::open, unlocked)
      .def("input_ports", &Model::input_ports)
      .def("output_ports", &Model::output_ports)
      .def("signatures", &Model::signatures)
      .def("feed_back", &Model::feed_back, nb::arg("output"), nb::arg("input"), nb::arg("first").none())
      .def("reset", &Model::reset)
      .def("bench", &Model::bench, unlocked)
      .def("run", &Model::run, unlocked);
}
