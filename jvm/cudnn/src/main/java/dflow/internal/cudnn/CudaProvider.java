package dflow.internal.cudnn;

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
    return CudaBackend.open(precision);
  }
}
