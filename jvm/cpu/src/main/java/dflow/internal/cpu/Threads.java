package dflow.internal.cpu;

import java.util.function.IntConsumer;

/**
 * The threads that one workspace may use: all of the scope's, or its part of them while it runs a
 * task beside others. Work is cut for the scope's count, so that results do not depend on the
 * machine's cores; but no more threads start than there are cores.
 */
final class Threads implements AutoCloseable {
  static final int CORES = Runtime.getRuntime().availableProcessors();

  /** How many tasks are running side by side, counting this thread's. */
  private static final ThreadLocal<int[]> SIBLINGS = ThreadLocal.withInitial(() -> new int[] {1});

  final Plans plans;
  private final int count;
  private Team whole;

  /** The team of a task. It cannot be the whole one, which is running the tasks. */
  private Team inner;

  Threads(int count, Plans plans) {
    this.plans = plans;
    this.count = Math.min(count, Team.MOST_PARTS);
  }

  /** Among how many the calling thread's work may be shared. */
  int available() {
    return Math.max(1, count / SIBLINGS.get()[0]);
  }

  /** Into how many parts a product of so many rows with so many weights is cut. */
  int productParts(long rows, long weights) {
    return plans.productParts(rows, weights, available());
  }

  /** Into how many parts a pass over so many values is cut. */
  int passParts(long values) {
    return plans.passParts(values, available());
  }

  /** Whether two tasks of {@link #forEach} would use all of those between them. */
  boolean halves() {
    return SIBLINGS.get()[0] == 1 ? count % 2 == 0 : available() == 2;
  }

  /** The address of a team for native work in so many parts, or 0 to work alone. */
  long team(int parts) {
    int wanted = parts < 2 ? 1 : running(parts);
    return wanted < 2 ? 0 : current().with(wanted);
  }

  /** Runs tasks side by side. A task may use its own workspace's threads, but its tasks may not. */
  void forEach(int tasks, IntConsumer task) {
    int siblings = SIBLINGS.get()[0];
    int each = siblings == 1 || tasks == 1 ? siblings * tasks : Team.MOST_PARTS;
    IntConsumer counted =
        number -> {
          int[] own = SIBLINGS.get();
          int before = own[0];
          own[0] = each;
          try {
            task.accept(number);
          } finally {
            own[0] = before;
          }
        };
    int wanted = running(tasks);
    if (wanted > 1) {
      current().forEach(tasks, wanted, counted);
    } else {
      for (int number = 0; number < tasks; number++) {
        counted.accept(number);
      }
    }
  }

  private int running(int parts) {
    return Math.min(parts, Math.min(count, CORES) / SIBLINGS.get()[0]);
  }

  private Team current() {
    boolean alone = SIBLINGS.get()[0] == 1;
    if (alone && whole == null) {
      whole = new Team(Math.min(count, CORES));
    } else if (!alone && inner == null) {
      inner = new Team(Math.min(count, CORES) / 2);
    }
    return alone ? whole : inner;
  }

  @Override
  public void close() {
    for (Team team : new Team[] {inner, whole}) {
      if (team != null) {
        team.close();
      }
    }
  }
}
