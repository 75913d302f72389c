package dflow.internal.spark;

import java.util.ArrayList;
import java.util.List;
import java.util.function.LongToDoubleFunction;

/** A schedule that Python works out an epoch ahead, so that Java need not call back into it. */
public final class Rates implements LongToDoubleFunction {
  private final List<Double> rates = new ArrayList<>();

  /** Starts with no rates. */
  public Rates() {}

  /** Appends the rates of the next updates. */
  public void extend(List<Double> more) {
    rates.addAll(more);
  }

  @Override
  public double applyAsDouble(long updates) {
    return rates.get((int) updates);
  }
}
