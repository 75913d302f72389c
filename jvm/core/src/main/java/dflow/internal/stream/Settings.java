package dflow.internal.stream;

import static dflow.internal.Arguments.given;

import dflow.Model;
import dflow.OtherModel;
import dflow.Scope;
import dflow.internal.backend.Precision;
import java.io.Serializable;
import java.time.Duration;
import java.util.concurrent.TimeUnit;

/** The choices that Flink and Kafka Streams share. Both count time in milliseconds. */
public record Settings(Model model, Precision precision, Timing timing, OtherModel otherModel)
    implements Serializable {
  /** The defaults, for a model that can stream. */
  public static Settings of(Model model) {
    given("model", model).checkStreamable();
    Timing never = Timing.of(TimeUnit.MILLISECONDS, null);
    return new Settings(model, Precision.FLOAT32, never, OtherModel.REFUSE);
  }

  /** These, with an expiry. */
  public Settings withExpiry(Duration gap) {
    Timing expiring = Timing.of(TimeUnit.MILLISECONDS, given("gap", gap));
    return new Settings(model, precision, expiring, otherModel);
  }

  /** These, with the precision of that name. */
  public Settings withPrecision(String name) {
    return new Settings(model, Precision.named(name), timing, otherModel);
  }

  /** These, with another choice for another model's states. */
  public Settings withOtherModel(OtherModel choice) {
    return new Settings(model, precision, timing, given("choice", choice));
  }

  /** A scope for one of the engine's tasks, which starts no threads of its own. */
  public Scope openScope() {
    return Scope.open("cpu", 1, precision.toString());
  }

  /** Compiles the model in that scope. */
  public Sequencer sequencer(Scope scope) {
    return new Sequencer(scope.compile(model), timing, otherModel);
  }
}
