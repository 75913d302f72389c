package dflow.internal.stream;

import static dflow.internal.Arguments.given;

import dflow.OtherModel;
import dflow.OtherModelException;
import dflow.internal.backend.Tensor;
import dflow.internal.file.Decoder;
import dflow.internal.file.Encoder;
import dflow.internal.file.ModelFile;
import dflow.internal.graph.Program;
import dflow.internal.graph.Program.StateEntry;
import java.io.IOException;
import java.util.ArrayList;
import java.util.Comparator;
import java.util.HexFormat;
import java.util.List;

/**
 * Whose state an array of floats is, and what lies where in it.
 *
 * @param digest the model's
 * @param entries each {@code [depth, rows, width]}, one after another. They are in the order of
 *     their names, so that stored states do not depend on how a release lowers the blueprint.
 */
public record StateLayout(String digest, List<StateEntry> entries) {
  private static final int DIGEST_BYTES = 32;

  /** The layout of a program's state. */
  public static StateLayout of(Program program, String digest) {
    Comparator<StateEntry> byName = Comparator.comparing(StateEntry::name, ModelFile.BY_BYTES);
    return new StateLayout(digest, program.states().stream().sorted(byName).toList());
  }

  /** Reads what {@link #write} wrote. */
  public static StateLayout read(Decoder decoder) throws IOException {
    String digest = HexFormat.of().formatHex(decoder.bytes(DIGEST_BYTES).array());
    List<StateEntry> entries = new ArrayList<>();
    long size = 0;
    for (int remaining = decoder.count(); remaining > 0; remaining--) {
      StateEntry entry = new StateEntry(decoder.text(), decoder.count(), decoder.count());
      size += (long) entry.depth() * entry.width();
      decoder.require(entry.depth() > 0 && entry.width() > 0 && size <= Tensor.MAX_SIZE);
      entries.add(entry);
    }
    return new StateLayout(digest, List.copyOf(entries));
  }

  /** Writes the digest and the entries. */
  public void write(Encoder encoder) throws IOException {
    encoder.bytes(HexFormat.of().parseHex(digest));
    encoder.count(entries.size());
    for (StateEntry entry : entries) {
      encoder.text(entry.name());
      encoder.count(entry.depth());
      encoder.count(entry.width());
    }
  }

  /** The number of values for one row. */
  public int size() {
    return offset(entries.size());
  }

  /** How many of one row's values come before an entry. */
  public int offset(int position) {
    long offset = 0;
    for (StateEntry entry : entries.subList(0, position)) {
      offset += (long) entry.depth() * entry.width();
    }
    return Tensor.checkSize(offset);
  }

  /** Refuses another model's, and names a way out. One with no entries is an initial state's. */
  public void requireSameModel(StateLayout other, String subject, String remedy) {
    if (other != this
        && !(digest.equals(other.digest)
            && (other.entries.isEmpty() || entries.equals(other.entries)))) {
      throw new OtherModelException(
          "This %s belongs to another model: its digest is %.12s, and this model's is %.12s."
              + " Load the model that made it, or %s.",
          subject, other.digest, digest, remedy);
    }
  }

  /** Whether streams go on from stored states, as opposed to starting afresh. It may refuse. */
  public boolean continues(StateLayout stored, OtherModel otherModel, String subject) {
    if (given("otherModel", otherModel) == OtherModel.REFUSE) {
      requireSameModel(
          stored,
          subject,
          "pass other_model=\"reset\" or \"adopt\", in Java OtherModel.RESET or ADOPT");
    }
    boolean fits = fits(stored, otherModel);
    if (otherModel == OtherModel.ADOPT && !fits) {
      throw new OtherModelException(
          "This model cannot adopt the %s: its state is %s, and the stored one is %s. Keep the"
              + " names and sizes of the layers that have a state, or reset instead.",
          subject, describe(), stored.describe());
    }
    return fits;
  }

  /** Whether stored states are to be kept. Unlike {@link #continues}, this refuses nothing. */
  boolean fits(StateLayout stored, OtherModel otherModel) {
    return otherModel == OtherModel.ADOPT ? entries.equals(stored.entries) : equals(stored);
  }

  private List<String> describe() {
    return entries.stream()
        .map(entry -> entry.name() + ": " + entry.depth() + " x " + entry.width())
        .toList();
  }
}
