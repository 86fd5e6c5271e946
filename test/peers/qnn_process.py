"""Qualcomm's compiler and its x86 emulation of a Snapdragon 8 Gen 3's NPU, with no CPU to fall back on."""

import onnxruntime
import onnxruntime_qnn


def run_qnn(path, inputs):
    """Call it through `isolated`."""
    onnxruntime.disable_telemetry_events()
    onnxruntime.register_execution_provider_library("QNNExecutionProvider", onnxruntime_qnn.get_library_path())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    settings = {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), "htp_arch": "75", "soc_model": "57"}
    npus = [device for device in onnxruntime.get_ep_devices() if device.ep_name == "QNNExecutionProvider"]
    options.add_provider_for_devices(npus, settings | {"offload_graph_io_quantization": "0"})
    session = onnxruntime.InferenceSession(str(path), options, enable_fallback=False)
    return session.run(None, {port.name: array for port, array in zip(session.get_inputs(), inputs, strict=True)})
