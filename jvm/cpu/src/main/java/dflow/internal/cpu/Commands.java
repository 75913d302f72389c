package dflow.internal.cpu;

import dflow.internal.backend.Backend;
import dflow.internal.backend.Block;
import dflow.internal.backend.Kernels;
import dflow.internal.backend.Recording;
import dflow.internal.backend.Tensor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.IntConsumer;

/**
 * Writes the structs of commands.h, and runs each as it ends. While recording, it keeps them
 * instead, so that a whole list can later run in one crossing. It also owns their scratch memory.
 */
final class Commands implements AutoCloseable {
  /** As in commands.h. */
  enum Kind {
    REPEAT,
    FILL,
    CLEAR,
    COPY,
    GATHER,
    SCATTER,
    GATHER_COLUMNS,
    SCATTER_COLUMNS,
    MAXIMUM,
    MAXIMUM_BACKWARD,
    DROPOUT,
    SUM_ROWS,
    SUM_COLUMNS,
    TOTAL,
    REDUCE,
    CUMSUM,
    SORT,
    SOFTMAX,
    SOFTMAX_BACKWARD,
    NORMALIZE,
    NORMALIZE_BACKWARD,
    PICK_CLASSES,
    EVALUATE,
    PACK,
    QUANTIZE,
    PACK_PAIRS,
    PROJECT,
    MATMUL,
    MATMUL_EACH,
    SWEEP,
    SWEEP_BACKWARD,
    ATTEND,
    LOG_MATMUL
  }

  /** An index that was recorded, where its copy starts, and how many rows it chooses among. */
  private record Index(int[] values, int start, int rows) {}

  /** Some commands, and the most parts that one of them has. */
  private record Script(int[] words, int parts, List<Index> indexes) implements Recording {
    @Override
    public void replay(Kernels kernels) {
      ((CpuKernels) kernels).commands.run(words, words.length, parts);
    }

    @Override
    public void refresh(int[] index) {
      for (Index recorded : indexes) {
        if (recorded.values == index) {
          checkIndex(index, recorded.rows);
          System.arraycopy(index, 0, words, recorded.start, index.length);
        }
      }
    }
  }

  private static final int USUAL_LENGTH = 1 << 12;
  private static final int MOST_KEPT = 1 << 20;

  final Threads threads;
  private final Backend backend;

  /** Each word is two of these, the low half first. */
  private int[] words = new int[USUAL_LENGTH];

  private int length;

  /** Where the command that is being written starts, and where those that are kept end. */
  private int start;

  private int kept;
  private int parts;

  /** Null unless recording. */
  private List<Index> indexes;

  private Block room;
  private long roomSize;
  private Kernels.Listener listener;

  Commands(Backend backend, Threads threads) {
    this.backend = backend;
    this.threads = threads;
  }

  /** Refuses sizes that do not go together, which would be a fault of dflow's. */
  static void require(boolean holds, String operation) {
    if (!holds) {
      throw new IllegalArgumentException("The sizes do not fit in " + operation + ".");
    }
  }

  Commands begin(Kind kind, int commandParts) {
    require(0 < commandParts && commandParts <= Team.MOST_PARTS, "a command");
    parts = kept == 0 ? commandParts : Math.max(parts, commandParts);
    start = length = kept;
    return word(kind.ordinal()).word(0).word(commandParts);
  }

  Commands word(long value) {
    return pair((int) value, (int) (value >> 32));
  }

  Commands pair(int low, int high) {
    reserve(2);
    words[length++] = low;
    words[length++] = high;
    return this;
  }

  Commands flag(boolean value) {
    return word(value ? 1 : 0);
  }

  Commands number(double value) {
    return word(Double.doubleToRawLongBits(value));
  }

  /** A tensor's address, or the null pointer. */
  Commands at(Tensor tensor) {
    return word(tensor == null ? 0 : tensor.address());
  }

  /** Numbers of rows, from -1 up to {@code rows}. */
  Commands index(int[] index, int rows) {
    checkIndex(index, rows);
    if (recording()) {
      indexes.add(new Index(index, length, rows));
    }
    return append(index, index.length + index.length % 2);
  }

  private static void checkIndex(int[] index, int rows) {
    for (int row : index) {
      require(-1 <= row && row < rows, "an index");
    }
  }

  private Commands append(int[] values, int size) {
    reserve(size);
    System.arraycopy(values, 0, words, length, values.length);
    Arrays.fill(words, length + values.length, length + size, 0);
    length += size;
    return this;
  }

  private void reserve(int more) {
    if (more > words.length - length) {
      words = Arrays.copyOf(words, Math.addExact(length + length / 2, more));
    }
  }

  /** Runs the command, or keeps it. */
  void end() {
    if (recording()) {
      words[start + 2] = (length - start) / 2;
      kept = length;
    } else {
      endAndRun();
    }
  }

  /** Runs the command now, and leaves it out of any recording. */
  void endAndRun() {
    words[start + 2] = (length - start) / 2;
    int[] command = start == 0 ? words : Arrays.copyOfRange(words, start, length);
    if (words.length > MOST_KEPT && kept == 0) {
      words = new int[USUAL_LENGTH];
    }
    run(command, length - start, command[4]);
  }

  /** {@link #end}, and tells any listener what the command was. */
  void end(String primitive, String layout) {
    long began = listener == null ? 0 : System.nanoTime();
    end();
    if (listener != null) {
      listener.ran(primitive, Native.NAME, layout, Math.max(1, System.nanoTime() - began));
    }
  }

  void listen(Kernels.Listener next) {
    listener = next;
  }

  boolean heard() {
    return listener != null;
  }

  boolean recording() {
    return indexes != null;
  }

  /** The commands that the work gives. None of them is run. */
  Recording record(Runnable work) {
    indexes = new ArrayList<>();
    try {
      work.run();
      return new Script(Arrays.copyOf(words, kept), parts, indexes);
    } finally {
      indexes = null;
      kept = 0;
    }
  }

  /** Runs the turns from {@code first} up to {@code end} as one command. */
  void repeat(int first, int end, IntConsumer turn) {
    Script[] turns = new Script[3];
    for (int sample = 0; sample < turns.length; sample++) {
      int number = sample < 2 ? first + sample : end - 1;
      turns[sample] = (Script) record(() -> turn.accept(number));
    }
    // The last turn must be what the first two foretell, so that its checks vouch for all.
    int size = turns[0].words.length;
    require(turns[1].words.length == size && turns[2].words.length == size, "a loop");
    for (int at = 0; at < size; at += 2) {
      long base = wordAt(turns[0], at);
      long change = wordAt(turns[1], at) - base;
      require(base + (end - 1L - first) * change == wordAt(turns[2], at), "a loop");
    }
    begin(Kind.REPEAT, Math.max(1, turns[0].parts)).word(end - first).word(size / 2);
    append(turns[0].words, size).append(turns[1].words, size).end();
  }

  private static long wordAt(Script script, int at) {
    return (long) script.words[at + 1] << 32 | Integer.toUnsignedLong(script.words[at]);
  }

  private void run(int[] commands, int size, int mostParts) {
    long team = threads.team(mostParts);
    long wanted = room == null ? USUAL_LENGTH : 0;
    do {
      if (wanted > 0) {
        close();
        // Some to spare, since the next batch may be a little larger.
        roomSize = wanted + wanted / 8;
        room = backend.allocateOpaque(roomSize);
      }
      wanted = Native.run(commands, size, team, room.address(), roomSize);
    } while (wanted > 0);
  }

  /** Frees the scratch memory. More commands may follow. */
  @Override
  public void close() {
    if (room != null) {
      room.release().run();
      room = null;
    }
  }
}
