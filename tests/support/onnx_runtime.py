"""ONNX Runtime as an oracle."""

import os


def onnx_session(path):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # It must be set before the import.
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(path, options)


def run(session, feeds):
    names = [each.name for each in session.get_outputs()]
    return dict(zip(names, session.run(None, feeds), strict=True))
