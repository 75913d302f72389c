package dflow.peers;

import org.junit.jupiter.api.BeforeAll;

class PeersFirstTest extends Interop {
  @BeforeAll
  static void load() {
    loadPeers();
    loadDflow();
  }
}
