package dflow.internal.cpu;

import java.nio.FloatBuffer;

/** The C library in src/main/c, which dflow-native carries. It checks no sizes. */
final class Native {
  static {
    KernelLibrary.load();
  }

  /** Those that the CPU has and the kernels use, as {@link Cpu}'s bits. */
  static final int INSTRUCTIONS = choose(Cpu.allowed());

  /** The build in use, such as {@code native:avx2}. */
  static final String NAME = "native:" + name();

  /** The floats in one of its vectors. */
  static final int LANES = lanes();

  private Native() {}

  /** Loads the library, if that is still to do. */
  static void load() {}

  private static native int choose(int allowed);

  private static native String name();

  /** Whether the operating system lets products use AMX, as they then do. */
  static native boolean startAmx();

  private static native int lanes();

  /** The functions that a formula may use, in the order of their numbers. */
  static native String functions();

  /**
   * Runs commands, with room for so many floats to work in.
   *
   * @return 0; or, with nothing run, a larger size of room to try
   */
  static native long run(int[] commands, int length, long team, long room, long floats);

  /**
   * Gathers states into a batch, or scatters it. See {@link Kernels#gatherStates}.
   *
   * @return on scattering, the first row that is not finite, or -1
   */
  static native int exchange(float[][] states, int rows, int[] slices, long batch, boolean gathers);

  /** Where a direct buffer starts. */
  static native long address(FloatBuffer buffer);

  // team.h explains these.

  static native long teamBytes();

  static native void openTeam(long team, int members);

  static native boolean serve(long team, int member);

  static native void post(long team, int parts);

  static native void join(long team);

  static native void dismiss(long team);

  static native void closeTeam(long team);

  /** Sets a number through the addresses of two C functions, and gives what it was. */
  static native int swapSetting(long getter, long setter, int value);

  /** Advice that Linux may take. */
  static native void preferHugePages(long address, long bytes);
}
