package dflow.peers;

import org.junit.jupiter.api.BeforeAll;

class DflowFirstTest extends Interop {
  @BeforeAll
  static void load() {
    loadDflow();
    loadPeers();
  }
}
