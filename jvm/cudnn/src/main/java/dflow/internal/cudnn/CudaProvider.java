package dflow.internal.cudnn;

import dflow.SetupException;
import dflow.internal.backend.Backend;
import dflow.internal.backend.Precision;

/** Serves {@code device="cuda"}. Nothing of NVIDIA's is loaded until a backend is opened. */
public final class CudaProvider implements Backend.Provider {
  /** For the service loader. */
  public CudaProvider() {}

  @Override
  public String device() {
    return "cuda";
  }

  @Override
  public Backend open(int threads, Precision precision) {
    if (precision == Precision.INT8) {
      throw new SetupException(
          "The precision int8 needs device='cpu'. On a GPU, use tf32 or bfloat16.", null);
    }
    return CudaBackend.open(precision);
  }
}
