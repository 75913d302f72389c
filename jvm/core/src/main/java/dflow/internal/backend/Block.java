package dflow.internal.backend;

import java.nio.FloatBuffer;

/**
 * One allocation of floats on a backend's device.
 *
 * @param host a view of the memory, where the device is the host
 * @param release frees the memory; run it once
 */
public record Block(long address, int size, FloatBuffer host, Runnable release) {}
